//! The machinery behind the function tables.

use crate::Unavailable;

/// A symbol that only later versions of a generation have.
#[derive(Clone, Copy, Debug)]
pub struct Gated<T>(Result<T, Unavailable>);

impl<T: Copy> Gated<T> {
    /// The symbol.
    ///
    /// # Errors
    ///
    /// If the loaded version lacks it. The error names the version that it needs.
    pub fn get(&self) -> Result<T, Unavailable> {
        self.0
    }

    /// Looks the symbol up only if the version has it. Older versions may export an undocumented
    /// function of the same name, as 2.2 does with `cutensorBlockSparseContract`.
    pub(crate) fn new(gate: Unavailable, look_up: impl FnOnce() -> Option<T>) -> Self {
        Self((gate.loaded >= gate.needs).then(look_up).flatten().ok_or(gate))
    }
}

/// Defines `Functions`, with a field for each symbol, typed by the `signatures` module in scope.
macro_rules! function_table {
    (
        $(#[$attribute:meta])*
        always { $($core:ident,)* }
        $(since $major:literal, $minor:literal { $($gated:ident,)* })*
    ) => {
        $(#[$attribute])*
        #[allow(non_snake_case)]
        #[derive(Debug)]
        #[non_exhaustive]
        pub struct Functions {
            $(
                /// In every supported version.
                pub $core: signatures::$core,
            )*
            $($(
                #[doc = concat!("Since ", $major, ".", $minor, ".")]
                pub $gated: $crate::Gated<signatures::$gated>,
            )*)*
        }

        impl Functions {
            /// # Safety
            ///
            /// `file` is the library in `version`, of this generation, and outlives the table.
            #[allow(unused_variables, reason = "a table may have no gated symbols")]
            pub(crate) unsafe fn load(
                file: &$crate::loader::SharedLibrary,
                version: $crate::Version,
            ) -> Result<Self, $crate::OpenError> {
                Ok(Self {
                    $(
                        // SAFETY: the type comes from this generation's header.
                        $core: unsafe { file.symbol(stringify!($core)) }?,
                    )*
                    $($(
                        $gated: $crate::Gated::new(
                            $crate::Unavailable {
                                symbol: stringify!($gated),
                                needs: $crate::Version::new($major, $minor, 0),
                                loaded: version,
                            },
                            // SAFETY: the type comes from this generation's header.
                            || unsafe { file.symbol(stringify!($gated)) }.ok(),
                        ),
                    )*)*
                })
            }

            /// The name of every symbol of this generation, and whether the loaded version has it.
            pub fn symbols(&self) -> Vec<(&'static str, Result<(), $crate::Unavailable>)> {
                vec![
                    $((stringify!($core), Ok(())),)*
                    $($((stringify!($gated), self.$gated.get().map(|_| ())),)*)*
                ]
            }
        }
    };
}

pub(crate) use function_table;
