//! Cases that are grown from those in the files.

use crate::Case;

/// A scaled case's largest operand has at least this many elements: in `f16`, 128 MiB, which is
/// over twice an H100's L2 cache.
const FULL_SIZE: usize = 1 << 26;

/// Contractions from applications, sized for a GPU.
pub fn applied_large() -> Vec<Case> {
    crate::applied().into_iter().map(scale_up).collect()
}

/// The labels of the largest operand, and its number of elements.
fn largest(case: &Case) -> (&str, usize) {
    let with_length = |labels| (labels, case.shape(labels).iter().product());
    let operands = case.operands().into_iter().map(with_length);
    operands.max_by_key(|&(_, length)| length).expect("every case has operands")
}

/// Lengthens the outermost mode of the largest operand by a power of two, until that operand is of
/// full size. An odd extent stays odd. The tiny cases are there for their launch cost, and stay.
fn scale_up(mut case: Case) -> Case {
    let (labels, length) = largest(&case);
    if let Some(outermost) = labels.chars().next().filter(|_| !case.name.starts_with("tiny/")) {
        let factor = FULL_SIZE.div_ceil(length).next_power_of_two();
        case.extents
            .entry(outermost)
            .and_modify(|extent| *extent = (*extent * factor) | (*extent & 1));
    }
    case
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn applied_cases_fill_a_gpu_and_keep_their_character() {
        for (small, large) in crate::applied().iter().zip(applied_large()) {
            let is_tiny = small.name.starts_with("tiny/");
            assert!(
                is_tiny || (FULL_SIZE..3 * FULL_SIZE).contains(&largest(&large).1),
                "{large:?}"
            );
            let pairs = || small.extents.values().zip(large.extents.values());
            assert_eq!(pairs().filter(|(old, new)| old != new).count(), usize::from(!is_tiny));
            assert!(pairs().all(|(old, new)| old % 2 == new % 2), "{large:?}");
        }
    }
}
