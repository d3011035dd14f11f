//! The exponential, and the functions that are ratios of it.

use std::f64::consts::LOG2_E;

use super::double_word::DoubleWord;
use super::real::Real;

pub(super) const LN_2: [f64; 3] = [std::f64::consts::LN_2, 2.3190468138462996e-17, 0.0];

/// `(e^r - 1 - r) / r^2` for `|r| <= ln(2) / 2`.
#[rustfmt::skip]
const EXP: ([f64; 6], [f64; 11]) = (
    [0.5, 0.16666667, 0.041666463, 0.0083333105, 0.0013933674, 0.00019891017],
    [
        0.5, 0.1666666666666667, 0.04166666666666667, 0.00833333333332612, 0.0013888888888883737,
        0.00019841269874873975, 2.480158732558584e-5, 2.755725533255441e-6, 2.7557273594799413e-7,
        2.510524515390137e-8, 2.0914707069612355e-9,
    ],
);

/// Beyond this, `e^-x` is negligible beside 1.
pub(super) const SATURATION: f64 = 40.0;

/// Clamps `x` to a bound at which `e^x` is far out of range, but its square root is not.
#[inline(always)]
fn clamped<T: Real>(x: T) -> T {
    let limit = if T::IS_DOUBLE { 1000.0 } else { 150.0 };
    x.at_least(-limit).at_most(limit)
}

/// `e^x = 2^exponent (1 + head + tail)`.
#[derive(Clone, Copy)]
pub(super) struct Exponential<T> {
    exponent: T,
    head: T,
    tail: T,
}

impl<T: Real> Exponential<T> {
    /// The exponential of an `x` that needs no clamping.
    #[inline(always)]
    fn new(x: T) -> Self {
        let [high, low, _] = T::parts_of(LN_2);
        let exponent = x.rounded_times(LOG2_E);
        // The first step is exact.
        let (head, rest) = (exponent.mul_add(-high, x), exponent * -low);
        let r = head + rest;
        Self { exponent, head, tail: (r * r).mul_add(r.polynomial(&EXP), rest) }
    }

    #[inline(always)]
    pub fn of(x: T) -> Self {
        Self::new(clamped(x))
    }

    #[inline(always)]
    fn fraction(self) -> DoubleWord<T> {
        DoubleWord::ordered_sum(self.head, self.tail)
    }

    #[inline(always)]
    fn mantissa(self) -> DoubleWord<T> {
        self.fraction().added_to(T::of(1.0))
    }

    #[inline(always)]
    pub fn rounded(self) -> T {
        (T::of(1.0) + (self.head + self.tail)).scaled(self.exponent)
    }

    /// `e^x` for adding to 1, given an `x` of at most [`SATURATION`]. A value that is negligible
    /// beside 1 may be replaced by another such.
    #[inline(always)]
    pub fn beside_one(self) -> DoubleWord<T> {
        self.mantissa().times(self.exponent.at_least(-70.0).power_of_two())
    }
}

#[inline(always)]
pub(super) fn exp<T: Real>(x: T) -> T {
    Exponential::of(x).rounded()
}

/// `(e^|x| + sign e^-|x|) / 2`.
#[inline(always)]
fn half_sum<T: Real>(x: T, sign: f64) -> T {
    let e = Exponential::of(x.abs());
    let weight = (e.exponent.at_most(35.0) * T::of(-2.0)).power_of_two() * T::of(sign);
    let sum = e.mantissa() + DoubleWord::exactly(weight) / e.mantissa();
    sum.rounded().scaled(e.exponent - T::of(1.0))
}

#[inline(always)]
pub(super) fn sinh<T: Real>(x: T) -> T {
    let value = half_sum(x, -1.0).copysign(x);
    if x.is_tiny() { x } else { value }
}

#[inline(always)]
pub(super) fn cosh<T: Real>(x: T) -> T {
    half_sum(x, 1.0)
}

/// `m / (m + 2)`, where `m = e^2|x| - 1`.
#[inline(always)]
pub(super) fn tanh<T: Real>(x: T) -> T {
    let e = Exponential::new((x + x).abs().at_most(SATURATION));
    let power = e.exponent.power_of_two();
    let m = e.fraction().times(power).added_to(power - T::of(1.0));
    (m / (m + T::of(2.0))).rounded().copysign(x)
}

/// `1 / (1 + e^-x)`, as a factor and a power of two, so that only the power can underflow.
#[inline(always)]
fn logistic<T: Real>(x: T) -> (DoubleWord<T>, T) {
    let e = Exponential::of(-x.abs());
    let one = T::of(1.0);
    let (numerator, exponent) = if x < T::of(0.0) {
        (e.mantissa(), e.exponent)
    } else {
        (DoubleWord::exactly(one), T::of(0.0))
    };
    (numerator / e.beside_one().added_to(one), exponent)
}

/// With `e^-x = 2^k (1 + f)`, this is `1 / (1 + 2^k + 2^k f)`. Both sides of the fraction are scaled by
/// `2^-64`, so that the divisor is finite wherever the result is not 0.
#[inline(always)]
pub(super) fn sigmoid<T: Real>(x: T) -> T {
    let [least, most] = if T::IS_DOUBLE { [-750.0, SATURATION] } else { [-120.0, 20.0] };
    let x = x.at_least(least).at_most(most);
    let ([high, low, _], k) = (T::parts_of(LN_2), x.rounded_times(-LOG2_E));
    let r = k.mul_add(-low, k.mul_add(-high, -x));
    let f = (r * r).mul_add(r.polynomial(&EXP), r);
    let [unit, power] = [T::of(-64.0), k - T::of(64.0)].map(T::power_of_two);
    // The low word keeps the unit where the sum drops it. For a negative `k` the sum is exact, or what it
    // drops is within the result's rounding.
    let sum = DoubleWord::ordered_sum(power, unit);
    unit / (sum.high + power.mul_add(f, sum.low))
}

/// `x factor 2^exponent`, for a gate that goes from 0 to 1. As on a GPU, `-inf` times 0 is NaN.
#[inline(always)]
fn gated<T: Real>(x: T, (factor, exponent): (DoubleWord<T>, T)) -> T {
    let within = clamped(x);
    let value = within.mul_add(factor.high, within * factor.low).scaled(exponent).copysign(x);
    if x > T::of(SATURATION) { x } else { x.mul_add(T::of(0.0), value) }
}

#[inline(always)]
pub(super) fn swish<T: Real>(x: T) -> T {
    gated(x, logistic(x))
}

/// `tanh(softplus(x)) = n / (n + 2)`, where `n = e^x (e^x + 2)`.
#[inline(always)]
pub(super) fn mish<T: Real>(x: T) -> T {
    let e = Exponential::of(x.at_most(SATURATION / 2.0));
    let (value, two) = (e.beside_one(), T::of(2.0));
    gated(x, (e.mantissa() * (value + two) / (value * (value + two) + two), e.exponent))
}
