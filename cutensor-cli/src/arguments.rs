//! The arguments that several subcommands take.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use cutensor::{Device, Network, Objective, Precision};

/// `cpu`, `cuda` or `cuda:N`.
#[derive(Clone, Copy, Debug)]
pub enum DeviceName {
    Cpu,
    Cuda(usize),
}

impl DeviceName {
    pub fn open(self) -> cutensor::Result<Device> {
        match self {
            Self::Cpu => Ok(Device::cpu()),
            Self::Cuda(ordinal) => Device::cuda(ordinal),
        }
    }
}

impl FromStr for DeviceName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbered = || Some(Self::Cuda(text.strip_prefix("cuda:")?.parse().ok()?));
        match text {
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            _ => numbered().context("a device is `cpu` or `cuda:N`"),
        }
    }
}

const PRECISIONS: [(&str, Precision); 10] = [
    ("full", Precision::Full),
    ("tf32", Precision::Tf32),
    ("tf32x3", Precision::Tf32x3),
    ("f16", Precision::F16),
    ("bf16", Precision::Bf16),
    ("f16x4", Precision::F16x4),
    ("bf16x9", Precision::Bf16x9),
    ("f32", Precision::F32),
    ("fixed-point", Precision::FixedPoint),
    ("3m", Precision::Complex3m),
];

const OBJECTIVES: [(&str, Objective); 2] =
    [("time", Objective::Time), ("multiply-adds", Objective::MultiplyAdds)];

/// How much accuracy may be given up.
#[derive(clap::Args)]
pub struct Arithmetic {
    /// Allow this faster, less accurate arithmetic, where an engine has it
    #[arg(long, default_value = "full", ignore_case = true, value_parser = one_of(&PRECISIONS))]
    pub precision: Precision,
}

/// Parses the names of a type that clap does not know.
fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|&(name, _)| name)).try_map(|given| {
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&given));
        found.map(|&(_, value)| value).context("it is none of the possible values")
    })
}

/// How a contraction order is found.
#[derive(clap::Args)]
pub struct Search {
    /// Search and slice for this long [default: a reproducible effort that grows with the cost]
    #[arg(long, value_name = "S", value_parser = seconds)]
    seconds: Option<Duration>,
    /// Try this many moves, some twenty million in a second, which gives the same order every time
    #[arg(long, value_name = "MOVES", conflicts_with = "seconds")]
    effort: Option<u64>,
    /// What the search minimises [default: time for einsum, multiply-adds for path]
    #[arg(long, value_parser = one_of(&OBJECTIVES))]
    objective: Option<Objective>,
    /// Seed the search
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Slice until the intermediates and the result fit in this, such as 500MB or 2GiB
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<ByteSize>,
}

impl Search {
    pub fn apply(&self, mut network: Network) -> Network {
        if let Some(time) = self.seconds {
            network = network.time_limit(time);
        }
        if let Some(ByteSize(bytes)) = self.memory_limit {
            network = network.memory_limit(bytes.try_into().unwrap_or(usize::MAX));
        }
        if let Some(moves) = self.effort {
            network = network.effort(moves);
        }
        if let Some(objective) = self.objective {
            network = network.objective(objective);
        }
        network.seed(self.seed)
    }
}

pub fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

/// `i=8`, or `ijk=8` for several labels at once.
#[derive(Clone, Debug)]
pub struct Extent {
    labels: String,
    extent: usize,
}

impl FromStr for Extent {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (labels, extent) = text.split_once('=').context("an extent is written as i=64")?;
        let extent = extent.trim().parse().context("an extent is a whole number")?;
        Ok(Self { labels: labels.trim().to_owned(), extent })
    }
}

/// The shape that `extents` give each operand of `expression`, whose grammar the library checks.
pub fn shapes(expression: &str, extents: &[Extent]) -> Result<Vec<Vec<usize>>> {
    ensure!(!expression.contains("..."), "an ellipsis has no extents; write its labels out");
    let mut known = BTreeMap::new();
    for &Extent { ref labels, extent } in extents {
        for label in labels.chars() {
            ensure!(
                expression.contains(label),
                "{label} has an extent, but is not in {expression}"
            );
            if let Some(other) = known.insert(label, extent).filter(|&other| other != extent) {
                bail!("label {label} is given the extents {other} and {extent}");
            }
        }
    }
    let extent = |label| {
        let missing = || format!("label {label} has no extent; give it one, as in {label}=64");
        known.get(&label).copied().with_context(missing)
    };
    let is_label = |c: &char| c.is_alphabetic() || !(c.is_ascii() || c.is_whitespace());
    let shape = |term: &str| term.chars().filter(is_label).map(extent).collect();
    let inputs = expression.split_once("->").map_or(expression, |(inputs, _)| inputs);
    inputs.split(',').map(shape).collect()
}
