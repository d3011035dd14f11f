//! What each program computes, in a form that the peers read too.

use std::f64::consts::{FRAC_1_SQRT_2, PI};
use std::fmt;
use std::sync::LazyLock;

use cases::brick_wall;
use clap::ValueEnum;
use cutensor::{Complex64, Device, Network};
use serde::Serialize;

/// Every operand repeats these. Operand `n` starts at number `OPERAND_OFFSET * n`, and a complex element
/// takes two.
pub static NUMBERS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let rng = &mut fastrand::Rng::with_seed(0);
    (0..8191).map(|_| f64::from(rng.f32()) * 2.0 - 1.0).collect()
});
pub const OPERAND_OFFSET: usize = 37;

#[derive(Clone, Copy, ValueEnum)]
pub enum Program {
    Gate,
    Fourier,
    PermuteBlocks,
    FuseBlocks,
    SmallSvds,
    SmallEighs,
    BlockSvd,
    OneSvd,
    Tebd,
    CircuitNetwork,
    Ring,
    Dmrg,
    Layer,
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("none is skipped").get_name())
    }
}

/// States are complex `f32`, networks complex `f64`, a layer is `f32`, and all else is `f64`.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Work {
    Circuit {
        qubits: usize,
        gates: Vec<Step>,
        is_fourier: bool,
    },
    /// Of a tensor `ijk` that stores `count` cubes on its diagonal, to `kji` or to one mode for `ij`.
    MoveBlocks {
        count: usize,
        side: usize,
        fuses: bool,
    },
    /// The values and vectors of a batch. A Hermitian matrix is the sum of an operand and its transpose.
    Decompose {
        count: usize,
        side: usize,
        is_hermitian: bool,
    },
    /// Of a matrix that stores `count` squares on its diagonal. It keeps half of the values.
    BlockSvd {
        count: usize,
        side: usize,
    },
    /// A gate on two sites with this bond, which is truncated back to it.
    Tebd {
        bond: usize,
    },
    /// Each operand is multiplied by `scale`. `path` is our order, in opt_einsum's format.
    Network {
        inputs: Vec<Vec<usize>>,
        extent: usize,
        scale: f64,
        path: Vec<Vec<usize>>,
    },
    /// A sweep of the Hubbard chain. No peer has block-sparse tensors.
    Dmrg {
        sites: usize,
        bond: usize,
    },
    /// relu(x u v + bias), for a square x and factors of this rank.
    Layer {
        side: usize,
        rank: usize,
    },
}

/// One gate of a circuit.
#[derive(Serialize)]
pub struct Step {
    pub targets: Vec<usize>,
    pub form: Form,
    /// The parts of each element of the matrix, or of the diagonal.
    pub values: Vec<[f64; 2]>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    Dense,
    Diagonal,
    Swap,
}

impl Program {
    pub fn work(self, is_toy: bool) -> cutensor::Result<Work> {
        let size = |whole: usize, toy: usize| if is_toy { toy } else { whole };
        let (qubits, count) = (size(28, 6), size(676, 5));
        Ok(match self {
            Self::Gate => {
                let element =
                    |at: usize| Complex64::from_polar(0.5, PI / 2.0 * (at / 4 * (at % 4)) as f64);
                let gates = vec![Step::new(&[3, qubits - 2], Form::Dense, (0..16).map(element))];
                Work::Circuit { qubits, gates, is_fourier: false }
            }
            Self::Fourier => Work::Circuit { qubits, gates: fourier(qubits), is_fourier: true },
            Self::PermuteBlocks => Work::MoveBlocks { count, side: 4, fuses: false },
            Self::FuseBlocks => Work::MoveBlocks { count, side: 4, fuses: true },
            Self::SmallSvds => {
                Work::Decompose { count: size(100, 2), side: 8, is_hermitian: false }
            }
            Self::SmallEighs => {
                Work::Decompose { count: size(100, 2), side: 8, is_hermitian: true }
            }
            Self::BlockSvd => Work::BlockSvd { count, side: size(6, 3) },
            Self::OneSvd => Work::Decompose { count: 1, side: size(32, 5), is_hermitian: false },
            Self::Tebd => Work::Tebd { bond: size(16, 2) },
            Self::CircuitNetwork => network(brick_wall(size(10, 4), size(490, 3)), 2, 0.61)?,
            Self::Ring => {
                let sites = size(1000, 9);
                network((0..sites).map(|site| vec![site, (site + 1) % sites]).collect(), 4, 0.65)?
            }
            Self::Dmrg => Work::Dmrg { sites: size(12, 2), bond: size(64, 4) },
            Self::Layer => Work::Layer { side: size(4096, 8), rank: size(64, 2) },
        })
    }
}

impl Step {
    fn new(targets: &[usize], form: Form, values: impl IntoIterator<Item = Complex64>) -> Self {
        Self {
            targets: targets.to_vec(),
            form,
            values: values.into_iter().map(|it| [it.re, it.im]).collect(),
        }
    }
}

fn fourier(qubits: usize) -> Vec<Step> {
    let mut gates = Vec::new();
    for target in 0..qubits {
        let hadamard = [1.0, 1.0, 1.0, -1.0].map(|it| Complex64::from(it * FRAC_1_SQRT_2));
        gates.push(Step::new(&[target], Form::Dense, hadamard));
        for control in target + 1..qubits {
            let (one, phase) =
                (Complex64::ONE, Complex64::cis(PI / f64::from(1 << (control - target))));
            gates.push(Step::new(&[target, control], Form::Diagonal, [one, one, one, phase]));
        }
    }
    gates.extend(
        (0..qubits / 2).map(|qubit| Step::new(&[qubit, qubits - 1 - qubit], Form::Swap, [])),
    );
    gates
}

/// A `scale` near that of a unitary keeps the value in range, which the peers need.
fn network(inputs: Vec<Vec<usize>>, extent: usize, scale: f64) -> cutensor::Result<Work> {
    let extents = inputs.iter().flatten().map(|&mode| (mode, extent));
    let plan = Network::new(&inputs, "", extents)?.plan::<Complex64>(&Device::cpu())?;
    Ok(Work::Network { path: plan.path(), inputs, extent, scale })
}
