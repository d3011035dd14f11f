//! Random layouts and ragged sizes, on the kernels that the planner would never give cases so small.

use cutensor::Contractible;
use cutensor::prelude::*;
use cutensor_tests::{
    Addend, ContractionCase, Extents, Layout, Number, Outcome, Sample, c64, shuffled,
};
use cutlass_kernels::{Family, Major, Stage};

use super::Subject;
use crate::contraction::random_case;

/// The cases of each kind that a kernel runs, and the most of any layout that it may refuse meanwhile.
const CASES: usize = 3;
const MAX_REFUSALS: usize = 500;
/// The most multiplications in one case, which the unoptimised reference has to repeat.
const BUDGET: usize = 60_000;

impl Subject {
    pub(super) fn random<T: Number + Contractible<T, T>>(&mut self) -> Outcome {
        let design = self.kernel.design;
        if design.family == Family::FixedPoint(Stage::Residues) {
            return self.of_any_layout::<T>();
        }
        let Some(majors) = design.majors() else { return Ok(()) };
        for _ in 0..CASES {
            let case = self.readable_case::<T>(majors);
            self.assert_launched(|| case.check::<T, T, T>(&self.device))?;
        }
        // Repacking serves one layout. Without vectors, none is needed.
        if design.width == 1 || majors == [Major::K; 2] {
            self.of_any_layout::<T>()
        } else {
            Ok(())
        }
    }

    fn of_any_layout<T: Number + Contractible<T, T>>(&mut self) -> Outcome {
        let (precision, kernel) = (self.precision(), Some(self.kernel.name));
        let is_refusal = |outcome: &Outcome| {
            outcome.as_ref().is_err_and(|error| {
                error.message().is_some_and(|why| why.contains("has no kernel"))
            })
        };
        let cases = (0..CASES + MAX_REFUSALS).map(|_| random_case::<T, T, T>(&mut self.rng));
        let outcomes = cases.filter(|case| !case.d.descriptor.is_empty()).map(|case| {
            ContractionCase { precision, kernel, ..case }.check::<T, T, T>(&self.device)
        });
        let ran: Result<Vec<()>, _> =
            outcomes.filter(|outcome| !is_refusal(outcome)).take(CASES).collect();
        assert_eq!(ran?.len(), CASES);
        Ok(())
    }

    /// A case that is random in all but what the kernel asks for: that each input have a unit stride
    /// along its major, and that its vectors be aligned. The rows are `ab`, the columns `cd`, the sum
    /// `ij` and the batch `l`.
    fn readable_case<T: Number>(&mut self, [major_a, major_b]: [Major; 2]) -> ContractionCase {
        let fastest = [(major_a, 'b'), (major_b, 'd')]
            .map(|(major, kept)| if major == Major::K { 'j' } else { kept });
        let extents = self.ragged_extents(fastest);
        let d = shuffled("labcd", &mut self.rng);
        // An axis that is reversed in D is walked backwards in the inputs too, which vectors cannot be.
        let layout = match self.kernel.design.width {
            1 => Layout::any(&mut self.rng),
            _ => Layout::Offset(self.rng.usize(..2)),
        };
        ContractionCase {
            a: self.aligned_input::<T>("labij", fastest[0], &extents),
            b: self.aligned_input::<T>("lcdij", fastest[1], &extents),
            d: Sample::new::<T>(&d, &extents, layout, &mut self.rng),
            alpha: c64(-0.5, 0.0),
            addend: Addend::random::<T>(&d, &extents, &mut self.rng),
            activation: Unary::Identity,
            precision: self.precision(),
            kernel: Some(self.kernel.name),
        }
    }

    fn ragged_extents(&mut self, fastest: [char; 2]) -> Extents {
        // TMA fills a vector up with zeros, and other kernels need whole ones.
        let design = self.kernel.design;
        let granule = if design.is_specific() { 1 } else { design.width };
        loop {
            let mut extent = |label| {
                let extent = match label {
                    'b' | 'd' | 'j' => self.rng.usize(2..150) >> self.rng.u32(..4),
                    _ => self.rng.usize(1..4),
                };
                let granule = if fastest.contains(&label) { granule } else { 1 };
                let least = if "bdj".contains(label) { 2 } else { 1 };
                (label, extent.max(least).next_multiple_of(granule))
            };
            let extents: Extents = "labcdij".chars().map(&mut extent).collect();
            if extents.values().product::<usize>() <= BUDGET {
                return extents;
            }
        }
    }

    /// Its other axes are in any order, with gaps between them.
    fn aligned_input<T: Number>(
        &mut self,
        labels: &str,
        fastest: char,
        extents: &Extents,
    ) -> Sample {
        let width = self.kernel.design.width;
        let labels = shuffled(&labels.replace(fastest, ""), &mut self.rng)
            + fastest.encode_utf8(&mut [0; 4]);
        let shape: Vec<_> = labels.chars().map(|label| extents[&label]).collect();
        let (mut strides, mut span) = (vec![0; shape.len()], 1);
        for (stride, extent) in strides.iter_mut().zip(&shape).rev() {
            *stride = span as isize;
            span = (span * extent).next_multiple_of(width) + width * self.rng.usize(..2);
        }
        let offset = width * self.rng.usize(..3);
        let mut sample = Sample {
            descriptor: TensorDescriptor::strided(&*labels, shape, strides).expect("it is valid"),
            offset,
            conjugate: T::COMPLEX && self.rng.bool(),
            buffer: vec![c64(f64::NAN, 0.0); offset + span],
        };
        let mut part = || f64::from(self.rng.i8(-3..=3));
        sample.update(|_| T::round(c64(part(), part())));
        sample
    }
}
