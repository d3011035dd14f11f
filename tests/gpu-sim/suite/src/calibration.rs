//! Kernels that we did not write must give exact results.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cutensor_toolkit::{Architecture, Cutlass, Ptx, Source};
use half::{bf16, f16};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use libtest_mimic::Trial;

use crate::gpu::{Gpu, Needs, Shape, compiler, kernel_path, opt_in, trial};
use Element::{Bf16, F16, F32, F64, I8, I32, Tf32};
use Layout::{ColumnMajor, RowMajor};

/// M, N and K: ragged, and more than one tile each.
const SIZE: [usize; 3] = [136, 152, 216];

#[derive(Clone, Copy, Debug)]
enum Element {
    F16,
    Bf16,
    Tf32,
    F32,
    F64,
    I8,
    I32,
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    RowMajor,
    ColumnMajor,
}

#[derive(Clone, Copy)]
struct Gemm {
    input: Element,
    output: Element,
    layouts: [Layout; 2],
}

pub fn trials() -> Vec<Trial> {
    let gemm = |input, output, a, b| Gemm { input, output, layouts: [a, b] };
    // The architecture, the instruction's M and K, and the pipeline's stages.
    let warp_level = [
        ("f32_simt", gemm(F32, F32, RowMajor, RowMajor), 75, [1, 1], 2),
        ("f16_two_stages", gemm(F16, F32, RowMajor, RowMajor), 75, [16, 8], 2),
        ("f16", gemm(F16, F32, RowMajor, ColumnMajor), 80, [16, 16], 3),
        ("bf16_transposed", gemm(Bf16, F32, ColumnMajor, RowMajor), 80, [16, 16], 3),
        ("tf32", gemm(Tf32, F32, RowMajor, RowMajor), 80, [16, 8], 3),
        ("f64", gemm(F64, F64, ColumnMajor, ColumnMajor), 80, [8, 4], 3),
        ("int8", gemm(I8, I32, RowMajor, ColumnMajor), 80, [16, 32], 3),
        ("f64_m16n8k4", gemm(F64, F64, RowMajor, ColumnMajor), 90, [16, 4], 3),
    ];
    // As in `stock_hopper_gemm.cu`.
    let hopper = [
        ("hopper_f16", gemm(F16, F16, RowMajor, ColumnMajor)),
        ("hopper_bf16_transposed", gemm(Bf16, F32, ColumnMajor, RowMajor)),
        ("hopper_tf32_from_registers", gemm(Tf32, F32, ColumnMajor, ColumnMajor)),
    ];
    let warp_level = warp_level.map(|(name, gemm, capability, instruction, stages)| {
        trial(format!("calibration::{name}"), Needs::Toolkit(capability), move |gpu| {
            gemm.check(gpu, |operands| gemm.launch(gpu, capability, instruction, stages, operands))
        })
    });
    let hopper = hopper.map(|(name, gemm)| {
        trial(format!("calibration::{name}"), Needs::Toolkit(90), move |gpu| {
            gemm.check(gpu, |operands| launch_hopper(gpu, name, operands))
        })
    });
    warp_level.into_iter().chain(hopper).collect()
}

impl Gemm {
    /// A line is whole vectors of 16 bytes.
    fn size(self) -> [usize; 3] {
        let [m, n, k] = SIZE;
        [m, n, if matches!(self.input, I8) { k.next_multiple_of(16) } else { k }]
    }

    /// Checks D = 2 A B - C on small integers, which every format holds exactly.
    fn check(self, gpu: &Gpu, launch: impl FnOnce([u64; 4]) -> Result<()>) -> Result<()> {
        let ([m, n, k], mut random) = (self.size(), fastrand::Rng::with_seed(1));
        let [a, b, c] = [m * k, k * n, m * n]
            .map(|len| (0..len).map(|_| random.i32(-2..=2)).collect::<Vec<_>>());
        let ([layout_a, layout_b], mut expected) = (self.layouts, Vec::new());
        for (index, addend) in c.iter().enumerate() {
            let (row, column) = (index / n, index % n);
            let terms =
                (0..k).map(|i| a[layout_a.at(row, i, m, k)] * b[layout_b.at(i, column, k, n)]);
            expected.push(2 * terms.sum::<i32>() - addend);
        }
        let expected = self.output.encode(&expected);

        let d = gpu.allocate(expected.len())?;
        let [a, b] = [a, b].map(|values| gpu.upload(&self.input.encode(&values)));
        launch([a?, b?, gpu.upload(&self.output.encode(&c))?, d])?;
        let actual = gpu.download::<u8>(d, expected.len())?;
        let wrong = actual.iter().zip(&expected).position(|(actual, expected)| actual != expected);
        ensure!(wrong.is_none(), "the product is wrong at byte {wrong:?}");
        Ok(())
    }

    fn launch(
        self,
        gpu: &Gpu,
        capability: u32,
        [instruction_m, instruction_k]: [u32; 2],
        stages: u32,
        [a, b, c, d]: [u64; 4],
    ) -> Result<()> {
        let flags = [
            format!("-DSTOCK_INPUT={}", self.input.cpp_name()),
            format!("-DSTOCK_OUTPUT={}", self.output.cpp_name()),
            format!("-DSTOCK_LAYOUT_A={:?}", self.layouts[0]),
            format!("-DSTOCK_LAYOUT_B={:?}", self.layouts[1]),
            format!("-DSTOCK_ARCH=Sm{capability}"),
            format!("-DSTOCK_INSTRUCTION_M={instruction_m}"),
            format!("-DSTOCK_INSTRUCTION_K={instruction_k}"),
            format!("-DSTOCK_STAGES={stages}"),
        ];
        let module = gpu.load(&compile("stock_gemm.cu", &flags, Architecture::sm(capability))?)?;
        let facts = module.get_global("tile_threads_and_shared_bytes", &gpu.stream)?;
        let [tile, threads, shared_bytes] =
            bytemuck::pod_read_unaligned(&gpu.stream.clone_dtoh(&facts)?);
        let kernel = module.load_function("stock_gemm")?;
        opt_in(&kernel, shared_bytes)?;
        let [m, n, k] = self.size().map(|extent| extent as u32);
        let shape = Shape { grid: [m.div_ceil(tile), n.div_ceil(tile), 1], threads, shared_bytes };
        gpu.launch(&kernel, shape, &[m.into(), n.into(), k.into(), a, b, c, d])
    }
}

fn launch_hopper(gpu: &Gpu, name: &str, operands: [u64; 4]) -> Result<()> {
    type Prepare = unsafe extern "C" fn(&[i32; 3], &[u64; 4], &mut [u8; 4096], &mut [u32; 5]);
    let ptx = compile(HOPPER_SOURCE, &[], Architecture::sm_specific(90))?;
    let (size, mut params, mut shape) = (SIZE.map(|extent| extent as i32), [0; 4096], [0; 5]);
    // SAFETY: both libraries are ours, and the function has this type. It finds the driver among
    // the global symbols.
    unsafe {
        let _driver = Library::open(Some("libcuda.so.1"), RTLD_LAZY | RTLD_GLOBAL)?;
        let host = Library::open(Some(&compile_host_side(&ptx)?), RTLD_LAZY)?;
        host.get::<Prepare>(name)?(&size, &operands, &mut params, &mut shape);
    }
    let [x, y, z, threads, shared_bytes] = shape;
    let kernel = gpu.load(&ptx)?.load_function(name)?;
    opt_in(&kernel, shared_bytes)?;
    let shape = Shape { grid: [x, y, z], threads, shared_bytes };
    // SAFETY: the host code has checked that the kernel's one parameter fits the buffer.
    unsafe { gpu.launch_raw(&kernel, shape, &[params.as_ptr().cast()]) }
}

const HOPPER_SOURCE: &str = "stock_hopper_gemm.cu";

fn compile(file: &str, flags: &[String], target: Architecture) -> Result<Ptx> {
    let source = Source::new(kernel_path(file)).with_cutlass(&Cutlass::find()?);
    Ok(compiler()?.ptx(&flags.iter().fold(source, Source::flag), target)?)
}

/// Builds the Hopper GEMM's host code beside its PTX, whose cache entry has the same inputs.
fn compile_host_side(ptx: &Ptx) -> Result<PathBuf> {
    let library = ptx.path().with_file_name("host.so");
    let lock = File::create(library.with_extension("lock"))?;
    lock.lock()?;
    if library.exists() {
        return Ok(library);
    }
    let (partial, toolkit) = (library.with_extension("partial"), compiler()?.toolkit());
    let mut nvcc = Command::new(toolkit.nvcc());
    nvcc.args(["-shared", "-std=c++17", "-arch=compute_90a", "--expt-relaxed-constexpr", "-w"])
        .args(["-Xcompiler=-fPIC", "-DNDEBUG", "-DSTOCK_HOST"])
        .arg("-DCUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL")
        // The wheels keep the runtime here, where nvcc does not look.
        .arg("-L")
        .arg(toolkit.include_dir()?.with_file_name("lib"))
        .arg("-I")
        .arg(Cutlass::find()?.include_dir())
        .arg(kernel_path(HOPPER_SOURCE));
    let output = nvcc.arg("-o").arg(&partial).output().context("cannot run nvcc")?;
    ensure!(output.status.success(), "{nvcc:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    fs::rename(partial, &library)?;
    Ok(library)
}

impl Layout {
    fn at(self, row: usize, column: usize, rows: usize, columns: usize) -> usize {
        match self {
            RowMajor => row * columns + column,
            ColumnMajor => column * rows + row,
        }
    }
}

impl Element {
    fn cpp_name(self) -> &'static str {
        match self {
            F16 => "half_t",
            Bf16 => "bfloat16_t",
            Tf32 => "tfloat32_t",
            F32 => "float",
            F64 => "double",
            I8 => "int8_t",
            I32 => "int32_t",
        }
    }

    fn encode(self, values: &[i32]) -> Vec<u8> {
        let values = values.iter().map(|&value| value as f32);
        match self {
            F16 => values.flat_map(|value| f16::from_f32(value).to_le_bytes()).collect(),
            Bf16 => values.flat_map(|value| bf16::from_f32(value).to_le_bytes()).collect(),
            Tf32 | F32 => values.flat_map(f32::to_le_bytes).collect(),
            F64 => values.flat_map(|value| f64::from(value).to_le_bytes()).collect(),
            I8 => values.flat_map(|value| (value as i8).to_le_bytes()).collect(),
            I32 => values.flat_map(|value| (value as i32).to_le_bytes()).collect(),
        }
    }
}
