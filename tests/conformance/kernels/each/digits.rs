//! Factors that need every bit that a kernel promises to keep. Small whole numbers would pass through
//! far narrower arithmetic unharmed.

use cutensor::prelude::*;
use cutensor::{Complex64, Contractible};
use cutensor_tests::{
    ContractionCase, Extents, Layout, Number, Outcome, Sample, assert_close, c64,
};
use cutlass_kernels::{Family, Major, Math};

use super::Subject;

/// The significant bits of TF32, and those that three of its products keep.
const TF32_BITS: u32 = 11;
const TF32X3_BITS: u32 = 21;

impl Subject {
    /// Each input in turn is dense, while the other picks one term of each sum, which is then exact.
    pub(super) fn every_digit<T: Number + Contractible<T, T>>(&mut self) -> Outcome {
        let design = self.kernel.design;
        let terms = match design.family {
            Family::Stream { .. } | Family::Transpose { .. } => return Ok(()),
            Family::Gate { depth } => depth,
            _ => 40,
        };
        let extents: Extents = [('m', 24), ('n', 16), ('k', terms)].into();
        let [major_a, major_b] = design.majors().unwrap_or([Major::MN; 2]);
        let a = if major_a == Major::K { "mk" } else { "km" };
        let b = if major_b == Major::K { "nk" } else { "kn" };
        for dense_a in [true, false] {
            let mut case = ContractionCase::new::<T, T, T>(
                [a, b, "nm"],
                &extents,
                [Layout::Packed; 3],
                &mut self.rng,
            );
            (case.precision, case.kernel) = (self.precision(), Some(self.kernel.name));
            let (dense, sparse, major) = if dense_a {
                (&mut case.a, &mut case.b, major_b)
            } else {
                (&mut case.b, &mut case.a, major_a)
            };
            dense.update(|_| self.dense_number::<T>());
            pick_one_term::<T>(sparse, major, terms);
            self.assert_launched(|| case.check::<T, T, T>(&self.device))?;
        }
        match design.cutlass_math() {
            Some(Math::Tf32) if !T::COMPLEX => self.rounds_to_nearest([a, b]),
            _ => Ok(()),
        }
    }

    /// Tensor cores drop the bits that TF32 lacks, so a kernel has to round first. That must keep an
    /// infinity, and the NaN with every bit set, which a GPU makes.
    fn rounds_to_nearest(&self, [a, b]: [&str; 2]) -> Outcome {
        let unit = 2f32.powi(1 - TF32_BITS as i32);
        let rounded = [
            (1.0 + 0.75 * unit, 1.0 + unit),
            (-1.0 - 0.25 * unit, -1.0),
            (2.0 - 0.25 * unit, 2.0),
            (f32::NEG_INFINITY, f32::NEG_INFINITY),
            (f32::from_bits(u32::MAX >> 1), f32::NAN),
        ];
        let filled = |labels, value: f32| self.device.from_vec(labels, [8, 8], vec![value; 64]);
        for (value, expected) in rounded {
            let (a, b, mut d) = (filled(a, value)?, filled(b, 0.125)?, filled("mn", 0.0)?);
            let product = Contraction::new(&a, &b).precision(Precision::Tf32);
            product.kernel(self.kernel.name).write_to(&mut d)?;
            let actual: Vec<_> = d.to_vec()?.into_iter().map(Number::to_c64).collect();
            assert_close(&actual, &[expected.to_c64(); 64], 0.0, &value);
        }
        Ok(())
    }

    /// A random number whose parts have as many bits as `T`, or as the kernel's format if that has fewer.
    pub(super) fn dense_number<T: Number>(&mut self) -> Complex64 {
        let bits = match self.kernel.design.math() {
            Math::Tf32 => TF32_BITS,
            Math::Tf32x3 => TF32X3_BITS,
            _ => f64::MANTISSA_DIGITS,
        };
        let first = 1 << (bits - 1);
        let mut part = || (self.rng.u64(first..2 * first) | 1) as f64 / first as f64;
        T::round(c64(part(), -part()))
    }
}

/// Leaves a packed matrix with a single power of two along each sum, at varying places.
fn pick_one_term<T: Number>(matrix: &mut Sample, major: Major, terms: usize) {
    let kept = matrix.descriptor.len() / terms;
    let mut positions = 0..;
    matrix.update(|_| {
        let at = positions.next().expect("it has no end");
        let (line, term) =
            if major == Major::K { (at / terms, at % terms) } else { (at % kept, at / kept) };
        let factor = if T::COMPLEX && line % 2 == 1 { c64(0.0, 2.0) } else { c64(-1.0, 0.0) };
        if term == 7 * line % terms { factor } else { c64(0.0, 0.0) }
    });
}
