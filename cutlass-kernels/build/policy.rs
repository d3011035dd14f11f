//! What to build for, and which troubles stop the build rather than leave kernels out.

use std::fmt::Display;

use cutensor_toolkit::{Architecture, Error, Flaw};

/// The variable that lists the architectures.
pub const ARCHITECTURES: &str = "CUTLASS_NVCC_ARCHS";

/// sm_89 runs the machine code of sm_86.
const DEFAULT_CAPABILITIES: [u32; 3] = [80, 86, 90];

/// Why a tool will not be used.
#[derive(Debug, PartialEq, Eq)]
pub enum Trouble {
    /// The user asked for nothing that is wrong. The crate builds without the kernels that need the
    /// tool, and gives this reason to whoever wants them.
    Skip(String),
    /// A setting is wrong, so the build fails.
    Fail(String),
}

impl Trouble {
    /// A tool that was found is no good. That is fatal only if `setting` chose it.
    pub fn unusable(setting: Option<&str>, cause: impl Display) -> Self {
        match setting {
            Some(setting) => Self::Fail(format!("{setting} cannot be used: {cause}")),
            None => Self::Skip(cause.to_string()),
        }
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        match error {
            Error::BadSetting { .. } => Self::Fail(error.to_string()),
            Error::NotFound { .. } => Self::Skip(error.to_string()),
            _ => Self::Skip(format!("{error}; run `cargo xtask setup`")),
        }
    }
}

/// The capabilities that a value of [`ARCHITECTURES`] lists, oldest first. `None` means the default.
pub fn requested_capabilities(list: &str) -> Result<Option<Vec<u32>>, Trouble> {
    if list == "none" {
        return Err(Trouble::Skip(format!("{ARCHITECTURES} was `none`")));
    }
    let mut capabilities = Vec::new();
    for name in list.split([';', ',', ' ']).filter(|name| !name.is_empty()) {
        // CMake's suffixes choose between machine code and PTX, and both are always made.
        let name = name.trim_end_matches("-real").trim_end_matches("-virtual");
        let architecture = name.parse::<Architecture>();
        let unusable = |error: Error| Trouble::unusable(Some(ARCHITECTURES), error);
        capabilities.push(architecture.map_err(unusable)?.capability);
    }
    capabilities.sort_unstable();
    capabilities.dedup();
    Ok((!capabilities.is_empty()).then_some(capabilities))
}

/// The capabilities to make machine code for, given nvcc's verdict on each.
pub fn capabilities(
    requested: Option<Vec<u32>>,
    check_card: impl Fn(u32) -> Result<(), Flaw>,
) -> Result<Vec<u32>, Trouble> {
    let Some(requested) = requested else {
        return Ok(DEFAULT_CAPABILITIES.into_iter().filter(|&sm| check_card(sm).is_ok()).collect());
    };
    let verdict = requested.iter().try_for_each(|&sm| check_card(sm));
    verdict.map(|()| requested).map_err(|flaw| Trouble::unusable(Some(ARCHITECTURES), flaw))
}
