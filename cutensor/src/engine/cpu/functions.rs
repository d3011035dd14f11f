//! The unary operators, as functions of a block of elements.

use cutensor_cpu::{Function, Values, quotient};
use num_complex::{Complex32, Complex64};

use crate::Unary;

/// A [`Function`] from its value for a real `x`, and for a `Complex64` if it has one.
macro_rules! function {
    (|$x:ident| $real:expr) => {
        function!(|$x| $real, |_z| unreachable!("lowering refuses this operator for complex types"))
    };
    (|$x:ident| $real:expr, |$z:ident| $complex:expr) => {
        |values| {
            let complex = |$z: Complex64| -> Complex64 { $complex };
            match values {
                Values::F32(values) => replace(values, |$x| $real),
                Values::F64(values) => replace(values, |$x| $real),
                Values::Complex32(values) => replace(values, |z| narrow(complex(widen(z)))),
                Values::Complex64(values) => replace(values, complex),
            }
        }
    };
}

/// `log(1 + e^x)`, without overflow for a large `x`.
macro_rules! softplus {
    ($x:ident) => {
        $x.max(0.0) + (-$x.abs()).exp().ln_1p()
    };
}

/// `None` stands for the identity.
pub(super) fn of(unary: Unary) -> Option<Function> {
    Some(match unary {
        Unary::Identity => return None,
        Unary::Conj => function!(|x| x, |z| z.conj()),
        Unary::Neg => function!(|x| -x, |z| -z),
        Unary::Rcp => function!(|x| x.recip(), |z| quotient(Complex64::ONE, z)),
        Unary::Sqrt => function!(|x| x.sqrt(), |z| square_root(z)),
        Unary::Exp => function!(|x| x.exp(), |z| z.exp()),
        Unary::Log => function!(|x| x.ln(), |z| z.ln()),
        Unary::Abs => function!(|x| x.abs(), |z| z.norm().into()),
        Unary::AbsSquared => function!(|x| x * x, |z| z.norm_sqr().into()),
        Unary::Real => function!(|x| x, |z| z.re.into()),
        Unary::Imag => function!(|_x| 0.0, |z| z.im.into()),
        Unary::Relu => function!(|x| if x < 0.0 { 0.0 } else { x }),
        Unary::Sigmoid => function!(|x| 1.0 / (1.0 + (-x).exp())),
        Unary::Swish => function!(|x| x / (1.0 + (-x).exp())),
        Unary::Softplus => function!(|x| softplus!(x)),
        Unary::Softsign => function!(|x| x / (1.0 + x.abs())),
        Unary::Mish => function!(|x| x * softplus!(x).tanh()),
        Unary::Sin => function!(|x| x.sin()),
        Unary::Cos => function!(|x| x.cos()),
        Unary::Tan => function!(|x| x.tan()),
        Unary::Sinh => function!(|x| x.sinh()),
        Unary::Cosh => function!(|x| x.cosh()),
        Unary::Tanh => function!(|x| x.tanh()),
        Unary::Asin => function!(|x| x.asin()),
        Unary::Acos => function!(|x| x.acos()),
        Unary::Atan => function!(|x| x.atan()),
        Unary::Asinh => function!(|x| x.asinh()),
        Unary::Acosh => function!(|x| x.acosh()),
        Unary::Atanh => function!(|x| x.atanh()),
        Unary::Ceil => function!(|x| x.ceil()),
        Unary::Floor => function!(|x| x.floor()),
        _ => unreachable!("our crates are of one version, and know the same operators"),
    })
}

fn replace<T: Copy>(values: &mut [T], function: impl Fn(T) -> T) {
    for value in values {
        *value = function(*value);
    }
}

fn widen(z: Complex32) -> Complex64 {
    Complex64::new(z.re.into(), z.im.into())
}

fn narrow(z: Complex64) -> Complex32 {
    Complex32::new(z.re as f32, z.im as f32)
}

/// The principal root. The polar form would lose the smaller part near the negative real axis.
fn square_root(z: Complex64) -> Complex64 {
    if z.im == 0.0 || !z.is_finite() {
        return z.sqrt();
    }
    let larger = (z.re.abs() / 2.0 + (z / 2.0).norm()).sqrt();
    let smaller = z.im.abs() / (2.0 * larger);
    let (re, im) = if z.re >= 0.0 { (larger, smaller) } else { (smaller, larger) };
    Complex64::new(re, im.copysign(z.im))
}
