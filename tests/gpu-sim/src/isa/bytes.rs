//! Products of bytes: `dp4a`, and `mma` on integers.

use std::array;

use super::decoder::{Decoder, lanewise, unknown_form};
use super::matrix::{require_whole_warp, shape};
use crate::fault::Result;
use crate::machine::{ALL_LANES, Convergence, Mask, Reg, Taint, Warp, lanes};
use crate::simd::vectorised;

/// The terms in one `mma`.
const DEPTH: usize = 32;

/// One byte of a register. `sign` is 0x80 if the byte is signed, and otherwise 0.
#[inline(always)]
fn byte(word: u64, index: usize, sign: i16) -> i16 {
    (i16::from((word >> (8 * index)) as u8) ^ sign) - sign
}

/// `dp4a`.
pub fn dot(d: &mut Decoder<'_>) -> Result {
    let mut sign = || d.choose(&[("u32", 0), ("s32", 0x80)]);
    let (sign_a, sign_b) = (sign()?, sign()?);
    d.compute(lanewise(move |a, b, c| {
        let term = |i| i32::from(byte(a, i, sign_a)) * i32::from(byte(b, i, sign_b));
        c.wrapping_add((term(0) + term(1) + term(2) + term(3)) as u64)
    }))
}

/// Eight rows of A, or eight columns of B.
struct Lines {
    values: [[i16; DEPTH]; 8],
    /// A bit for each line that has an undefined element.
    undefined: u32,
}

impl Lines {
    /// Each register has half of the terms. Lanes `4r` to `4r + 3` hold line `r`, four terms each.
    #[inline(always)]
    fn gather(warp: &Warp, registers: [Reg; 2], sign: i16) -> Result<Self> {
        let mut lines = Self { values: [[0; DEPTH]; 8], undefined: 0 };
        for (half, register) in registers.into_iter().enumerate() {
            for (lane, &word) in warp.registers.row(register).iter().enumerate() {
                let terms = &mut lines.values[lane / 4][half * DEPTH / 2 + lane % 4 * 4..][..4];
                terms.copy_from_slice(&array::from_fn::<_, 4, _>(|i| byte(word, i, sign)));
            }
            for lane in lanes(warp.registers.undefined(register)?) {
                lines.undefined |= 1 << (lane / 4);
            }
        }
        Ok(lines)
    }
}

/// `mma.m16n8k32`, with sums of 32 bits. The type of the results has been consumed.
pub fn multiply(d: &mut Decoder<'_>) -> Result {
    d.require(&["sync", "aligned", "row", "col", "s32"])?;
    let saturates = d.has("satfinite");
    let mut sign = || d.choose(&[("u8", 0), ("s8", 0x80)]);
    let (sign_a, sign_b) = (sign()?, sign()?);
    if d.take(shape) != Some([16, 8, DEPTH]) {
        return unknown_form();
    }
    let (results, a, b, addends) =
        (d.exactly(4, 0)?, d.exactly(4, 1)?, d.exactly(2, 2)?, d.exactly(4, 3)?);
    d.act_together(Convergence::Warp, move |warp, _, mask| {
        require_whole_warp(mask)?;
        vectorised(
            #[inline(always)]
            || {
                let upper = Lines::gather(warp, [a[0], a[2]], sign_a)?;
                let lower = Lines::gather(warp, [a[1], a[3]], sign_a)?;
                let b = Lines::gather(warp, [b[0], b[1]], sign_b)?;
                // A result may be another's addend, so none is written until all are known.
                let mut sums = [([0; 32], 0); 4];
                for (index, (sums, undefined)) in sums.iter_mut().enumerate() {
                    let (a, side) = (if index < 2 { &upper } else { &lower }, index % 2);
                    *undefined =
                        warp.registers.undefined(addends[index])? | undefined_sums(a, &b, side);
                    for (lane, &addend) in warp.registers.row(addends[index]).iter().enumerate() {
                        let terms = a.values[lane / 4].iter().zip(&b.values[lane % 4 * 2 + side]);
                        let product = terms.map(|(&a, &b)| i32::from(a) * i32::from(b));
                        let product = product.fold(0, i32::wrapping_add);
                        let add = if saturates { i32::saturating_add } else { i32::wrapping_add };
                        sums[lane] = u64::from(add(addend as i32, product) as u32);
                    }
                }
                for (&result, (sums, undefined)) in results.iter().zip(&sums) {
                    warp.registers.write(result, ALL_LANES, sums, Taint::undefined(*undefined));
                }
                Ok(())
            },
        )
    });
    Ok(())
}

/// The lanes whose first or second sum, as `side` says, has an undefined term.
fn undefined_sums(a: &Lines, b: &Lines, side: usize) -> Mask {
    let rows = lanes(a.undefined).map(|row| 0xf << (4 * row));
    let own = lanes(b.undefined).filter(|column| column % 2 == side);
    rows.chain(own.map(|column| 0x1111_1111 << (column / 2))).fold(0, |all, mask| all | mask)
}
