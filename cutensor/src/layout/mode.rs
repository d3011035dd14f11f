//! The labels of axes.

use std::fmt;

use smallvec::SmallVec;

/// The label of an axis: a character or an integer. The integer 97 is not the character `'a'`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Mode(Label);

/// Two integer variants, so that every `i64` and every `u64` is a mode of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Label {
    Negative(i64),
    Natural(u64),
    Character(char),
}

impl Mode {
    pub(crate) fn is_character(self) -> bool {
        matches!(self.0, Label::Character(_))
    }
}

impl From<char> for Mode {
    fn from(character: char) -> Self {
        Self(Label::Character(character))
    }
}

macro_rules! modes_from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Mode {
            fn from(value: $integer) -> Self {
                Self(u64::try_from(value).map_or(Label::Negative(value as i64), Label::Natural))
            }
        }
    )*};
}

// Not `u8`: `b"ij"` would read as two characters, and mean two integers.
modes_from_integers!(i16, i32, i64, isize, u16, u32, u64, usize);

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Label::Negative(value) => value.fmt(f),
            Label::Natural(value) => value.fmt(f),
            Label::Character(character) => character.fmt(f),
        }
    }
}

impl fmt::Debug for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Label::Character(character) => fmt::Debug::fmt(&character, f),
            _ => fmt::Display::fmt(self, f),
        }
    }
}

pub(crate) type Modes = SmallVec<[Mode; 6]>;

/// Labels as messages show them: `mhkn`, or `0, 1, k` once there is an integer among them.
pub(crate) fn spell(modes: &[Mode]) -> String {
    let all_characters = modes.iter().all(|mode| mode.is_character());
    let labels: Vec<_> = modes.iter().map(Mode::to_string).collect();
    labels.join(if all_characters { "" } else { ", " })
}

mod sealed {
    pub trait IntoModes {
        fn to_modes(&self) -> super::Modes;
    }
}

/// A list of labels: a string, with one mode per character, or an array, slice or vector of
/// [`Mode`]s, characters or integers.
pub trait IntoModes: sealed::IntoModes {}

impl<L: sealed::IntoModes + ?Sized> IntoModes for L {}

impl<L: sealed::IntoModes + ?Sized> sealed::IntoModes for &L {
    fn to_modes(&self) -> Modes {
        (**self).to_modes()
    }
}

impl sealed::IntoModes for str {
    fn to_modes(&self) -> Modes {
        self.chars().map(Mode::from).collect()
    }
}

impl sealed::IntoModes for String {
    fn to_modes(&self) -> Modes {
        self.as_str().to_modes()
    }
}

impl<M: Into<Mode> + Copy> sealed::IntoModes for [M] {
    fn to_modes(&self) -> Modes {
        self.iter().map(|&label| label.into()).collect()
    }
}

impl<M: Into<Mode> + Copy, const N: usize> sealed::IntoModes for [M; N] {
    fn to_modes(&self) -> Modes {
        self.as_slice().to_modes()
    }
}

impl<M: Into<Mode> + Copy> sealed::IntoModes for Vec<M> {
    fn to_modes(&self) -> Modes {
        self.as_slice().to_modes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_equal_by_value_and_never_equal_a_character() {
        assert_eq!(Mode::from(97_i32), Mode::from(97_usize));
        assert_ne!(Mode::from(97), Mode::from('a'));
        assert_ne!(Mode::from(-1_i64), Mode::from(u64::MAX));
    }

    #[test]
    fn integers_are_spelled_apart() {
        assert_eq!(spell(&['α'.into(), 'k'.into()]), "αk");
        assert_eq!(spell(&[1.into(), (-12).into(), 'k'.into()]), "1, -12, k");
    }
}
