//! A product of two matrices in fixed point, and what can be asserted of it.

use cutensor::prelude::*;
use cutensor::{Complex64, Contractible, Result};
use cutensor_tests::{Number, c64};
use fastrand::Rng;
use gpu_sim_control::Simulator;

use super::exact::Dot;

/// The documented bounds, in units of 2^-53 |A||B|: for residues in one panel, and for anything.
pub const PROVED: u32 = 2;
pub const ANY: u32 = 18;

/// The rows of A, and the columns of B.
#[derive(Clone)]
pub struct Factors {
    pub a: Vec<Vec<Complex64>>,
    pub b: Vec<Vec<Complex64>>,
}

impl Factors {
    /// Of M by K and K by N. `number` makes each real number.
    pub fn new<T: Number>([m, n, k]: [usize; 3], number: impl Fn(&mut Rng) -> f64) -> Self {
        let rng = &mut Rng::with_seed((m * n * k) as u64);
        let mut element = || T::round(c64(number(rng), number(rng)));
        let mut lines = |count| (0..count).map(|_| (0..k).map(|_| element()).collect()).collect();
        Self { a: lines(m), b: lines(n) }
    }

    pub fn multiply<T: Number + Contractible<T, T>>(&self, device: &Device) -> Result<Product<'_>> {
        let load = |labels, lines: &[Vec<Complex64>]| {
            let values = lines.iter().flatten().map(|&value| T::narrow(value)).collect();
            device.from_vec(labels, [lines.len(), lines[0].len()], values)
        };
        let (a, b) = (load("ik", &self.a)?, load("jk", &self.b)?);
        let mut d = device.zeros::<T>("ij", [self.a.len(), self.b.len()])?;
        let kernel = if T::COMPLEX { "int8_c64_128x128x64_w16" } else { "int8_f64_128x128x64_w16" };
        let plan =
            Contraction::new(&a, &b).precision(Precision::FixedPoint).kernel(kernel).plan(&d)?;
        let mut run = || plan.run(&a, &b, &mut d).and_then(|()| d.to_vec());
        let (values, loads) = match Simulator::loaded() {
            None => (run(), None),
            Some(simulator) => {
                let (values, seen) = simulator.observe(run);
                let last = seen.launches.iter().filter(|it| it.kernel.starts_with("recombine"));
                (values, Some(last.map(|it| it.counters.global_loads.requests).sum()))
            }
        };
        let values = values?.into_iter().map(T::to_c64).collect();
        Ok(Product { factors: self, values, workspace_bytes: plan.workspace_bytes(), loads })
    }
}

pub struct Product<'a> {
    factors: &'a Factors,
    pub values: Vec<Complex64>,
    pub workspace_bytes: usize,
    /// Those of the last kernel, if the simulator counted them. Summing natively adds to them.
    pub loads: Option<u64>,
}

impl Product<'_> {
    pub fn bits(&self) -> Vec<[u64; 2]> {
        self.values.iter().map(|value| [value.re, value.im].map(f64::to_bits)).collect()
    }

    /// Asserts `holds` of each element whose factors are finite. Any other must be as IEEE 754 has it.
    #[track_caller]
    pub fn assert_each(&self, holds: impl Fn(&Dot, Complex64) -> bool, what: &str) {
        let Factors { a, b } = self.factors;
        for (index, &actual) in self.values.iter().enumerate() {
            let (i, j) = (index / b.len(), index % b.len());
            let is_right = if a[i].iter().chain(&b[j]).all(|x| x.is_finite()) {
                holds(&Dot::new(&a[i], &b[j]), actual)
            } else {
                let is_real = a[i].iter().chain(&b[j]).all(|x| x.im == 0.0);
                let term = |(x, y): (&Complex64, &Complex64)| {
                    if is_real { (x.re * y.re).into() } else { x * y }
                };
                let sum: Complex64 = a[i].iter().zip(&b[j]).map(term).sum();
                let agree = |x: f64, y: f64| x == y || x.is_nan() && y.is_nan();
                agree(actual.re, sum.re) && agree(actual.im, sum.im)
            };
            assert!(is_right, "{what}: element ({i}, {j}) is {actual:e}");
        }
    }

    #[track_caller]
    pub fn assert_within(&self, units: u32, what: &str) {
        self.assert_each(|dot, actual| dot.is_within(units, actual), what);
    }
}
