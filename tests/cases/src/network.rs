//! Tensor networks, with data that any language can make.

use std::collections::BTreeMap;

use serde::Deserialize;

/// A network with integer modes.
#[derive(Clone, Debug, Deserialize)]
pub struct NetworkCase {
    /// Its kind and size.
    pub name: String,
    /// The modes of each operand.
    pub inputs: Vec<Vec<usize>>,
    /// The modes of the result.
    pub output: Vec<usize>,
    /// By mode.
    pub extents: BTreeMap<usize, usize>,
    best_log10_flops: BTreeMap<String, f64>,
    /// NumPy's [`checksum`](Self::checksum), if the network is small enough to contract.
    pub numpy_checksum: Option<f64>,
}

impl NetworkCase {
    /// The multiply-adds of the order that cotengra found.
    pub fn cotengra_cost(&self) -> f64 {
        10_f64.powf(self.best_log10_flops["cotengra_hyper"])
    }

    /// The shape of each operand, and its elements in row-major order.
    pub fn operands(&self) -> impl Iterator<Item = (Vec<usize>, Vec<f64>)> {
        self.inputs.iter().enumerate().map(|(operand, modes)| {
            let shape: Vec<_> = modes.iter().map(|mode| self.extents[mode]).collect();
            let elements = noise(operand).take(shape.iter().product()).collect();
            (shape, elements)
        })
    }

    /// One number that depends on every element of `result`, and on its place.
    pub fn checksum(&self, result: &[f64]) -> f64 {
        result.iter().zip(noise(self.inputs.len())).map(|(value, weight)| value * weight).sum()
    }
}

/// Values from -1 to 1, as `benches/networks/beside_numpy.py` makes them.
fn noise(stream: usize) -> impl Iterator<Item = f64> {
    const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
    (((stream as u64) << 32) + 1..).map(|counter| {
        let bits = counter.wrapping_mul(ODD);
        ((bits ^ bits >> 32).wrapping_mul(ODD) >> 40) as f64 / f64::from(1 << 23) - 1.0
    })
}

/// The modes of each tensor in one amplitude of a brick wall of gates.
pub fn brick_wall(qubits: usize, layers: usize) -> Vec<Vec<usize>> {
    let mut wires = Vec::from_iter(0..qubits);
    let (mut inputs, mut next) = (Vec::from_iter(wires.iter().map(|&it| vec![it])), qubits);
    for first in (0..layers).flat_map(|layer| (layer % 2..qubits - 1).step_by(2)) {
        inputs.push(vec![wires[first], wires[first + 1], next, next + 1]);
        (wires[first], wires[first + 1], next) = (next, next + 1, next + 2);
    }
    inputs.extend(wires.iter().map(|&it| vec![it]));
    inputs
}
