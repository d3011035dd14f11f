//! Single instructions against the PTX manual, and compiled CUDA against the host.

use std::ptr;

use anyhow::{Result, ensure};
use cutensor_toolkit::Architecture;
use half::{bf16, f16};
use libtest_mimic::Trial;

use crate::gpu::{Gpu, Needs, Shape, trials};

pub fn trials() -> Vec<Trial> {
    let mut all = trials!("arithmetic", Needs::Nothing, [instructions]);
    all.extend(trials!("arithmetic", Needs::Toolkit(80), [math_library, narrowing, constructs]));
    all
}

/// Code, and the bits that it leaves in `h`, `w` or `d`, which have 16, 32 and 64.
#[rustfmt::skip]
const INSTRUCTIONS: &[(&str, u64)] = &[
    ("add.sat.s32 w, 0x7fffffff, 1", 0x7fff_ffff),
    ("mul.hi.s32 w, -2, 0x40000001", 0xffff_ffff),
    ("mul.hi.u64 d, -1, -1", u64::MAX - 1),
    ("mad.wide.s32 d, -3, 4, 2", -10i64 as u64),
    ("mul.wide.u32 d, -1, 2", 0x1_ffff_fffe),
    ("div.s32 w, -7, 2", 0xffff_fffd),
    ("rem.s32 w, -7, 2", 0xffff_ffff),
    ("div.u32 w, -7, 2", 0x7fff_fffc),
    ("min.s16 h, -1, 1", 0xffff),
    ("min.u16 h, -1, 1", 1),
    ("abs.s32 w, -5", 5),
    ("add.cc.u32 w, -1, 1; addc.u32 w, w, 5", 6),
    ("sub.cc.u32 w, 0, 1; subc.u32 w, 5, 0", 4),
    ("mad.lo.cc.u32 w, -1, -1, -1; madc.hi.u32 w, -1, -1, 0", 0xffff_ffff),
    ("dp4a.u32.u32 w, 0xff020304, 0xff010203, 5", 65_050),
    ("dp4a.s32.u32 w, 0xff020304, 0xff010203, 5", 0xffff_ff1a),
    ("shl.b32 w, 1, 32", 0),
    ("shr.s32 w, -8, 99", 0xffff_ffff),
    ("shr.u32 w, -8, 1", 0x7fff_fffc),
    ("shf.l.wrap.b32 w, 0x80000000, 1, 33", 3),
    ("shf.r.clamp.b32 w, 1, 2, 40", 2),
    ("bfe.s32 w, 0xa00, 8, 4", 0xffff_fffa),
    ("bfe.u32 w, 0xf0000000, 30, 8", 3),
    ("bfi.b32 w, 0xff, 0x1001, 4, 4", 0x10f1),
    ("bfind.s32 w, -16", 3),
    ("bfind.shiftamt.u32 w, 1", 31),
    ("brev.b32 w, 1", 0x8000_0000),
    ("clz.b64 w, 1", 63),
    ("popc.b32 w, -1", 32),
    ("prmt.b32 w, 0x83020100, 0x07060504, 0xb361", 0xff83_0601),
    ("lop3.b32 w, 0xf0, 0xcc, 0xaa, 0x6a", 0x6a),
    ("mov.b64 {_, w}, 0x200000001", 2),
    ("mov.b64 d, {1, 2, 3, 4}", 0x0004_0003_0002_0001),
    ("setp.lt.s32 p|q, 1, -1; selp.b32 w, 1, 2, q", 1),
    ("setp.eq.s32 q, 0, 0; setp.gt.and.u32 p, -1, 1, !q; selp.b32 w, 1, 2, p", 2),
    ("setp.ltu.f32 p, 0f7FC00000, 0f00000000; selp.b32 w, 1, 2, p", 1),
    ("setp.ne.f64 p, 0d7FF8000000000000, 0d0000000000000000; selp.b32 w, 1, 2, p", 2),
    ("set.gt.f16x2.f16x2 w, 0x40003c00, 0x3c004000", 0x3c00_0000),
    ("T: .branchtargets A, B; brx.idx 1, T; A: mov.b32 w, 1; B: add.u32 w, w, 2", 2),
    // 1 + 2^-100, in each direction.
    ("add.rp.f32 w, 0f3F800000, 0f0D800000", 0x3f80_0001),
    ("sub.rz.f32 w, 0f3F800000, 0f0D800000", 0x3f7f_ffff),
    ("add.rm.f64 d, 0dBFF0000000000000, 0dB9B0000000000000", 0xbff0_0000_0000_0001),
    ("fma.rp.f64 d, 0d3FF0000000000001, 0d3FF0000000000001, 0d0000000000000000", 0x3ff0_0000_0000_0003),
    ("sub.rm.f32 w, 0f3F800000, 0f3F800000", 0x8000_0000),
    ("div.rz.f32 w, 0f3F800000, 0f40400000", 0x3eaa_aaaa),
    ("sqrt.rp.f32 w, 0f40000000", 0x3fb5_04f4),
    ("mul.rz.f32 w, 0f7F000000, 0f7F000000", 0x7f7f_ffff),
    ("mul.ftz.f32 w, 0f80800000, 0f3F000000", 0x8000_0000),
    ("add.sat.f32 w, 0f7FC00000, 0f3F800000", 0),
    ("add.f32 w, 0f7F800000, 0fFF800000", 0x7fff_ffff),
    ("min.f32 w, 0f00000000, 0f80000000", 0x8000_0000),
    ("max.f32 w, 0f7FC00000, 0fBF800000", 0xbf80_0000),
    ("max.NaN.f32 w, 0f7FC00000, 0fBF800000", 0x7fff_ffff),
    ("copysign.f32 w, 0f80000000, 0f3F800000", 0xbf80_0000),
    ("fma.rn.f16x2 w, 0x40003c00, 0x42004200, 0x3c003c00", 0x4700_4400),
    ("fma.rn.relu.bf16 h, 0x3f80, 0xc000, 0x3f80", 0),
    ("neg.bf16x2 w, 0x3f80bf80", 0xbf80_3f80),
    ("cvt.s32.s8 w, 0x180", 0xffff_ff80),
    ("cvt.sat.u16.s32 h, -5", 0),
    ("cvt.rni.s32.f32 w, 0f40200000", 2),
    ("cvt.rzi.s32.f32 w, 0f7F800000", 0x7fff_ffff),
    ("cvt.rmi.f32.f32 w, 0fBF000000", 0xbf80_0000),
    ("cvt.rz.f32.u64 w, -1", 0x5f7f_ffff),
    // 2^60 + 2^36 + 1 is just above a tie, which a detour through f64 would lose.
    ("cvt.rn.f32.s64 w, 0x1000001000000001", 0x5d80_0001),
    ("cvt.rna.tf32.f32 w, 0f3F801000", 0x3f80_2000),
    ("cvt.rn.f16x2.f32 w, 0f3F800000, 0f40000000", 0x3c00_4000),
    ("cvt.f32.f16 w, 0x8001", 0xb380_0000),
];

fn instructions(gpu: &Gpu) -> Result<()> {
    for &(code, expected) in INSTRUCTIONS {
        let module = gpu.load_text(&format!(
            ".version 8.0 .target sm_75 .address_size 64
            .visible .entry run(.param .u64 pointer) {{
                .reg .b16 h; .reg .b32 w; .reg .b64 d, address; .reg .pred p, q;
                mov.b16 h, 0; mov.b32 w, 0; mov.b64 d, 0;
                {code};
                ld.param.u64 address, [pointer];
                st.global.u16 [address], h; st.global.u32 [address+8], w; st.global.u64 [address+16], d;
            }}"
        ))?;
        let out = gpu.upload(&[0u64; 3])?;
        gpu.launch(&module.load_function("run")?, Shape::one_block(1), &[out])?;
        let actual: u64 = gpu.download::<u64>(out, 3)?.iter().sum();
        ensure!(actual == expected, "{code} gave {actual:#x}, not {expected:#x}");
    }
    Ok(())
}

const FUNCTIONS: &[fn(f64) -> f64] = &[
    f64::exp,
    f64::ln,
    f64::tanh,
    f64::sin,
    |x| (x * (1u64 << 60) as f64).cos(),
    f64::sqrt,
    |x| x.sqrt().recip(),
    |x| 3.0 / x,
    |x| x.powf(2.5),
    |x| x.hypot(2.0),
    |x| x.atan2(-2.0),
    f64::asinh,
    f64::ln_1p,
    f64::round,
    f64::ceil,
];

/// Runs a kernel of `language.cu` with a thread for each of `len` elements.
fn run_over(gpu: &Gpu, name: &str, len: usize, arguments: &[u64]) -> Result<()> {
    let shape = Shape { grid: [2, 1, 1], threads: len as u32 / 2, shared_bytes: 0 };
    gpu.launch(&gpu.kernel("language.cu", Architecture::sm(80), name)?, shape, arguments)
}

fn math_library(gpu: &Gpu) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(2);
    let inputs: Vec<f32> = (0..1024).map(|_| (random.f32() * 12.0 - 7.0).exp2()).collect();
    let widened: Vec<f64> = inputs.iter().map(|&x| x.into()).collect();
    let (singles, doubles) = (gpu.upload(&inputs)?, gpu.upload(&widened)?);
    run_over(gpu, "functions", inputs.len(), &[singles, doubles, FUNCTIONS.len() as u64])?;
    let singles = gpu.download::<f32>(singles, inputs.len())?;
    let doubles = gpu.download::<f64>(doubles, inputs.len())?;
    for (index, &x) in widened.iter().enumerate() {
        let function = index % FUNCTIONS.len();
        let expected = FUNCTIONS[function](x);
        for (actual, epsilon) in
            [(singles[index].into(), f32::EPSILON.into()), (doubles[index], f64::EPSILON)]
        {
            ensure!(
                (actual - expected).abs() <= 4.0 * epsilon * expected.abs(),
                "function {function} of {x} gave {actual}, not {expected}"
            );
        }
    }
    Ok(())
}

fn narrowing(gpu: &Gpu) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..32 {
        // Clearing low bits makes many of the values ties.
        let mut bits = || random.u32(..) & u32::MAX << random.u32(..20);
        let values = std::iter::repeat_with(|| f32::from_bits(bits()));
        let inputs: Vec<_> = values.filter(|value| !value.is_nan()).take(2048).collect();
        let (halves, brains) = (gpu.allocate(2 * inputs.len())?, gpu.allocate(2 * inputs.len())?);
        run_over(gpu, "narrow", inputs.len(), &[gpu.upload(&inputs)?, halves, brains])?;
        let halves = gpu.download::<u16>(halves, inputs.len())?;
        let brains = gpu.download::<u16>(brains, inputs.len())?;
        for (index, &x) in inputs.iter().enumerate() {
            let expected = (f16::from_f32(x).to_bits(), bf16::from_f32(x).to_bits());
            assert_eq!((halves[index], brains[index]), expected, "{x:e}");
        }
    }
    Ok(())
}

fn constructs(gpu: &Gpu) -> Result<()> {
    let table: [i64; 40] = std::array::from_fn(|index| (index as i64 - 20) << 33);
    let out = gpu.upload(&[0i64; 385])?;
    let kernel = gpu.kernel("language.cu", Architecture::sm(80), "constructs")?;
    let arguments = [table.as_ptr().cast(), ptr::from_ref(&out).cast()];
    // SAFETY: these are the kernel's parameters.
    unsafe { gpu.launch_raw(&kernel, Shape::one_block(64), &arguments) }?;

    let orbit = |start: i64| {
        let next = |&n: &i64| (n != 1).then_some(if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
        std::iter::successors(Some(start), next)
    };
    let warp = |t: i64| t / 32 * 32..t / 32 * 32 + 32;
    let rows: [&dyn Fn(i64) -> i64; 6] = [
        &|t| {
            table[t as usize % 40] / [2, 3, 5, 7][t as usize % 4] + 20 + [10, 20, 0][t as usize % 3]
        },
        &|t| 100_000 * (orbit(t + 1).count() as i64 - 1) + orbit(t + 1).fold(0, i64::max),
        &|t| warp(t).sum(),
        &|t| 100 * if t % 8 < 3 { t } else { t - 3 } + if t % 8 > 4 { t } else { t + 3 },
        &|t| warp(t).filter(|other| other % 3 == 0).map(|other| 1 << (other % 32)).sum(),
        &|_| 13,
    ];
    let expected: Vec<_> = rows.iter().flat_map(|row| (0..64).map(row)).chain([2016]).collect();
    assert_eq!(gpu.download::<i64>(out, 385)?, expected);
    Ok(())
}
