//! Compiles the stock twins of some kernels of one module, and counts in both.

use std::path::Path;
use std::{fmt, fs};

use cutensor_toolkit::{Architecture, Compiler, Cutlass, Source, Toolkit};
use cutlass_kernels::{Design, FIXED_POINT_TILE, Family, Image, Kernel, Math, Tile, Type};
use libtest_mimic::Failed;

use crate::counts::{Block, Counts};
use crate::listing::instructions;

pub struct Tools {
    compiler: Compiler,
    cutlass: Cutlass,
}

pub struct Comparison {
    pub kernel: &'static Kernel,
    pub capability: u32,
    pub ours: Counts,
    pub stock: Counts,
}

impl Tools {
    pub fn find() -> cutensor_toolkit::Result<Self> {
        let toolkit = Toolkit::find()?;
        toolkit.cuobjdump()?;
        let compiler = Compiler::new(toolkit, cutensor_toolkit::cache_dir()?);
        Ok(Self { compiler, cutlass: Cutlass::find()? })
    }

    /// Compares `kernels`, which share a module, on each architecture that they were built for.
    pub fn compare(&self, kernels: &[&'static Kernel]) -> Result<Vec<Comparison>, Failed> {
        let (first, source) = (kernels[0], twins(kernels).with_cutlass(&self.cutlass));
        let mut comparisons = Vec::new();
        for capability in first.cubins.iter().map(|cubin| cubin.capability) {
            let target =
                |capability| Architecture { capability, specific: first.design.is_specific() };
            // Only CUTLASS's rounding to TF32 depends on the PTX's version: sm_90 has an instruction for it.
            let rounds = matches!(first.design.cutlass_math(), Some(Math::Tf32 | Math::Tf32x3));
            let version = if rounds && capability >= 90 { 90 } else { first.design.capability };
            let ptx = self.compiler.ptx(&source, target(version))?;
            let stock = self.disassemble(&self.compiler.cubin(&ptx, target(capability))?)?;
            let file = tempfile::NamedTempFile::new()?;
            fs::write(&file, first.unpack(Image::Cubin(capability))?)?;
            let ours = self.disassemble(file.path())?;
            for &kernel in kernels {
                comparisons.push(Comparison {
                    kernel,
                    capability,
                    ours: ours.counts(kernel, (kernel.threads, kernel.shared_bytes), capability)?,
                    stock: stock.counts(kernel, ptx.block_size(kernel.name)?, capability)?,
                });
            }
        }
        Ok(comparisons)
    }

    fn disassemble(&self, cubin: &Path) -> cutensor_toolkit::Result<Disassembly> {
        let toolkit = self.compiler.toolkit();
        Ok(Disassembly {
            listing: toolkit.disassemble(cubin)?,
            usage: toolkit.resource_usage(cubin)?,
        })
    }
}

/// The source of stock kernels that have the names and designs of `kernels`.
fn twins(kernels: &[&Kernel]) -> Source {
    let designs: Vec<_> = kernels.iter().map(|kernel| kernel.design).collect();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stock");
    crate::designs::source(&designs, &folder).define("CAPABILITY", designs[0].capability)
}

struct Disassembly {
    listing: String,
    usage: String,
}

impl Disassembly {
    fn counts(
        &self,
        kernel: &Kernel,
        (threads, shared_bytes): (u32, u32),
        capability: u32,
    ) -> Result<Counts, Failed> {
        let Kernel { name, design, .. } = kernel;
        let block = Block { threads, shared_bytes, registers: self.registers(name).ok_or(*name)? };
        let code = instructions(&self.listing, name);
        Counts::new(&code, multiplier(design), sum_bytes(design, threads), block, capability)
            .ok_or_else(|| format!("{name} has no main loop or epilogue on sm_{capability}").into())
    }

    fn registers(&self, name: &str) -> Option<u32> {
        let (_, figures) = self.usage.split_once(&format!("Function {name}:"))?;
        figures.split_once("REG:")?.1.split_once(' ')?.0.parse().ok()
    }
}

fn multiplier(design: &Design) -> &'static str {
    match design.cutlass_math() {
        _ if design.is_specific() => "HGMMA",
        Some(Math::Simt) => "FFMA",
        Some(Math::Int8) => "IMMA",
        _ if design.element.real() == Type::F64 => "DMMA",
        _ => "HMMA",
    }
}

/// The size of one thread's sums. On Hopper, a warpgroup has 128 by 128.
fn sum_bytes(design: &Design, threads: u32) -> usize {
    let sums = match design.family {
        Family::Tiled { tile: Tile { m, n, .. }, .. } => m * n / threads as usize,
        // They are stored as bytes.
        Family::FixedPoint(_) => return FIXED_POINT_TILE.m * FIXED_POINT_TILE.n / threads as usize,
        _ => 128,
    };
    sums * design.element.arithmetic().size()
}

impl Comparison {
    pub const HEADING: &str = "\
        | Kernel | Card | Issue cycles a multiplication | Ratio | Spills in the loop | Resident warps | \
        Epilogue's instructions |\n|---|---|---|---|---|---|---|";

    pub fn issue_ratio(&self) -> f64 {
        self.ours.issue_cycles / self.stock.issue_cycles
    }
}

/// A row of the table, with ours before stock's in each cell.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kernel, capability, ours, stock } = self;
        write!(f, "| {} | sm_{capability} ", kernel.name)?;
        write!(
            f,
            "| {:.2}, {:.2} | {:.2} ",
            ours.issue_cycles,
            stock.issue_cycles,
            self.issue_ratio()
        )?;
        write!(f, "| {}, {} ", ours.spills, stock.spills)?;
        write!(f, "| {}, {} ", ours.resident_warps, stock.resident_warps)?;
        write!(f, "| {}, {} |", ours.epilogue_instructions, stock.epilogue_instructions)
    }
}
