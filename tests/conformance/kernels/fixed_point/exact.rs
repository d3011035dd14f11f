//! Sums of products without any rounding, to measure errors against.

use cutensor::Complex64;
use num_bigint::BigInt;

/// A number of the form `integer * 2^exponent`.
#[derive(Clone, Debug, Default)]
struct Exact {
    integer: BigInt,
    exponent: i32,
}

/// The significand and exponent of a finite number.
fn unpack(x: f64) -> (i128, i32) {
    let bits = x.abs().to_bits();
    let above_subnormal = (bits >> 52).saturating_sub(1);
    let significand = i128::from(bits - (above_subnormal << 52));
    (if x < 0.0 { -significand } else { significand }, above_subnormal as i32 - 1074)
}

impl Exact {
    fn add(&mut self, integer: BigInt, exponent: i32) {
        if exponent < self.exponent {
            self.integer <<= self.exponent - exponent;
            self.exponent = exponent;
        }
        self.integer += integer << (exponent - self.exponent);
    }

    fn add_product(&mut self, x: f64, y: f64) {
        if x != 0.0 && y != 0.0 {
            let [x, y] = [x, y].map(unpack);
            self.add((x.0 * y.0).into(), x.1 + y.1);
        }
    }

    fn abs(&self) -> Self {
        Self { integer: self.integer.magnitude().clone().into(), ..*self }
    }

    /// Whether `actual` is within `units` times 2^-53 of `scale` of this, and the least subnormal.
    fn is_near(&self, actual: f64, units: u32, scale: &Self) -> bool {
        let mut error = self.clone();
        error.add_product(actual, -1.0);
        let mut slack = Self { integer: &scale.integer * units, exponent: scale.exponent - 53 };
        slack.add(1.into(), -1074);
        slack.add(-error.abs().integer, error.exponent);
        actual.is_finite() && slack.integer >= BigInt::ZERO
    }
}

/// An element of A B, and the same of |A||B|.
#[derive(Debug, Default)]
pub struct Dot {
    parts: [Exact; 2],
    magnitudes: Exact,
}

impl Dot {
    pub fn new(row: &[Complex64], column: &[Complex64]) -> Self {
        let mut dot = Self::default();
        for (a, b) in row.iter().zip(column) {
            let [re, im] = &mut dot.parts;
            re.add_product(a.re, b.re);
            re.add_product(-a.im, b.im);
            im.add_product(a.re, b.im);
            im.add_product(a.im, b.re);
            dot.magnitudes.add_product(a.norm(), b.norm());
        }
        dot
    }

    /// Whether each part of `actual` is within `units` times 2^-53 |A||B|.
    pub fn is_within(&self, units: u32, actual: Complex64) -> bool {
        let mut parts = self.parts.iter().zip([actual.re, actual.im]);
        parts.all(|(exact, actual)| exact.is_near(actual, units, &self.magnitudes))
    }

    /// Whether each part of `actual` is within one rounding of its own exact value.
    pub fn rounds_to(&self, actual: Complex64) -> bool {
        let mut parts = self.parts.iter().zip([actual.re, actual.im]);
        parts.all(|(exact, actual)| exact.is_near(actual, 1, &exact.abs()))
    }
}
