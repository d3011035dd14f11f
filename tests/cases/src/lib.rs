//! The workloads that tests and benchmarks share, embedded so that a binary needs no files.

mod network;
mod scaled;

use std::collections::BTreeMap;

pub use network::{NetworkCase, brick_wall};
pub use scaled::applied_large;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// An expression with the extent of each label.
#[derive(Clone, Debug, Deserialize)]
pub struct Case {
    /// `family/member`.
    pub name: String,
    /// Such as `ab,bc->ac`.
    pub expr: String,
    /// By label.
    pub extents: BTreeMap<char, usize>,
}

impl Case {
    /// The labels of each input, and then of the output.
    pub fn operands(&self) -> Vec<&str> {
        let (inputs, output) = self.expr.split_once("->").expect("every case names its output");
        inputs.split(',').chain([output]).collect()
    }

    /// The shape of an operand with these labels.
    pub fn shape(&self, labels: &str) -> Vec<usize> {
        labels.chars().map(|label| self.extents[&label]).collect()
    }
}

/// A convolution layer over square images.
#[derive(Clone, Debug, Deserialize)]
#[allow(missing_docs, reason = "the rest are PyTorch's settings, the same along both modes")]
pub struct Layer {
    pub name: String,
    /// Those of the input and of the output.
    pub channels: [usize; 2],
    /// The input's height and width.
    pub size: usize,
    pub filter: usize,
    pub stride: usize,
    pub padding: usize,
}

/// A convolution with PyTorch's results. Shapes and values are listed channels first.
#[derive(Clone, Debug, Deserialize)]
#[allow(missing_docs, reason = "the rest are shapes, and PyTorch's settings")]
pub struct RecordedConvolution {
    pub name: String,
    pub input: Vec<usize>,
    pub filter: Vec<usize>,
    pub output: Vec<usize>,
    pub stride: Vec<usize>,
    pub padding: Vec<usize>,
    pub dilation: Vec<usize>,
    pub groups: usize,
    /// The given `x`, `w`, `bias` and `dy`, and the resulting `y`, `dx` and `dw`.
    pub values: BTreeMap<String, Vec<f64>>,
}

/// A unary operator with its exact results, rounded to `f64`.
#[derive(Clone, Debug, Deserialize)]
pub struct RecordedFunction {
    /// That of its variant of `Unary`.
    pub name: String,
    /// An argument and its result, as text, since JSON has no infinity.
    pub real: Vec<String>,
    /// The same, with two parts to each.
    pub complex: Vec<String>,
}

fn parse<T: DeserializeOwned>(lines: &str) -> Vec<T> {
    lines
        .lines()
        .map(|line| serde_json::from_str(line).expect("the case files are valid"))
        .collect()
}

macro_rules! case_files {
    ($($(#[$doc:meta])* $function:ident: $file:literal -> $case:ty;)*) => {$(
        $(#[$doc])*
        pub fn $function() -> Vec<$case> {
            parse(include_str!(concat!("../", $file)))
        }
    )*};
}

case_files! {
    /// The TCCG contractions, sized for a GPU.
    tccg: "tccg.jsonl" -> Case;
    /// The TCCG contractions, sized for a CPU.
    tccg_small: "tccg-small.jsonl" -> Case;
    /// Contractions from applications, sized for a CPU.
    applied: "applied.jsonl" -> Case;
    /// The HPTT permutations, sized for a GPU.
    permute: "permute.jsonl" -> Case;
    /// The HPTT permutations, sized for a CPU.
    permute_small: "permute-small.jsonl" -> Case;
    /// The distinct convolutions of ResNet-50.
    resnet50: "resnet50.jsonl" -> Layer;
    /// Small convolutions and their gradients, as PyTorch computes them.
    convolution: "convolution.jsonl" -> RecordedConvolution;
    /// The unary operators, as mpmath computes them.
    functions: "functions.jsonl" -> RecordedFunction;
    /// Tensor networks, with the cost of the order that cotengra found.
    networks: "networks.jsonl" -> NetworkCase;
    /// Einsum expressions with their operands and NumPy's answer.
    einsum: "einsum.jsonl" -> serde_json::Value;
}
