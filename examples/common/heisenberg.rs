//! The open spin-1/2 Heisenberg chain, as the tensors that DMRG starts from.
//!
//! A charge is 2 Sᶻ. It flows along a ket from the left bond and the spin into the right bond.

use cutensor::sparse::Direction::{self, In, Out};
use cutensor::sparse::{Charge, Sections};
use ndarray::{Array2, Array3, Array4, ArrayD, array, s};

/// The states of the operator's bond: before a term, within one after Sᶻ, after a term, and within
/// one after S⁺ or S⁻. Those of one charge are neighbours.
const BEFORE: usize = 0;
const Z: usize = 1;
const AFTER: usize = 2;
const UP: usize = 3;
const DOWN: usize = 4;

/// A neutral tensor, and how the symmetry cuts its modes.
#[derive(Debug)]
pub struct Part {
    /// Its labels.
    pub modes: &'static str,
    /// All its elements.
    pub values: ArrayD<f64>,
    /// For each mode.
    pub sections: Vec<Sections>,
}

fn mode(direction: Direction, sections: &[(i32, usize)]) -> Sections {
    Sections::charged(
        direction,
        sections.iter().map(|&(charge, extent)| (Charge::u1(charge), extent)),
    )
}

fn spin(direction: Direction) -> Sections {
    mode(direction, &[(1, 1), (-1, 1)])
}

fn operator_bond(direction: Direction) -> Sections {
    mode(direction, &[(0, 3), (2, 1), (-2, 1)])
}

/// The Néel state's bond after so many `sites`.
fn bond(direction: Direction, sites: usize) -> Sections {
    mode(direction, &[(sites as i32 % 2, 1)])
}

fn unit(shape: [usize; 3], index: usize) -> ArrayD<f64> {
    Array3::from_shape_fn(shape, |(_, at, _)| f64::from(at == index)).into_dyn()
}

/// A site of the state whose spins alternate, from up.
pub fn neel(site: usize) -> Part {
    let sections = vec![bond(In, site), spin(In), bond(Out, site + 1)];
    Part { modes: "asb", values: unit([1, 2, 1], site % 2), sections }
}

/// S·S = (S⁺S⁻ + S⁻S⁺) / 2 + SᶻSᶻ, as a walk through the states of a matrix product operator.
pub fn operator() -> Part {
    let (up, z) = (array![[0.0, 1.0], [0.0, 0.0]], array![[0.5, 0.0], [0.0, -0.5]]);
    let (down, one) = (up.t().to_owned(), Array2::eye(2));
    let starts = [(BEFORE, &one), (UP, &up), (DOWN, &down), (Z, &z)];
    let ends = [(UP, &(0.5 * &down)), (DOWN, &(0.5 * &up)), (Z, &z), (AFTER, &one)];
    let mut values = Array4::zeros((5, 5, 2, 2));
    starts
        .into_iter()
        .for_each(|(to, block)| values.slice_mut(s![BEFORE, to, .., ..]).assign(block));
    ends.into_iter()
        .for_each(|(from, block)| values.slice_mut(s![from, AFTER, .., ..]).assign(block));
    let sections = vec![operator_bond(In), operator_bond(Out), spin(In), spin(Out)];
    Part { modes: "wvSs", values: values.into_dyn(), sections }
}

/// The environment of the first site.
pub fn left_end() -> Part {
    let sections = vec![bond(In, 0), operator_bond(Out), bond(Out, 0)];
    Part { modes: "Awa", values: unit([1, 5, 1], BEFORE), sections }
}

/// The environment of the last of so many `sites`.
pub fn right_end(sites: usize) -> Part {
    let sections = vec![bond(Out, sites), operator_bond(In), bond(In, sites)];
    Part { modes: "Cuc", values: unit([1, 5, 1], AFTER), sections }
}
