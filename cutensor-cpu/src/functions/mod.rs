//! The unary operators, on blocks without gaps.
//!
//! A real function is scalar code without branches or tables, which the compiler turns into vectors.
//! It reduces its argument, evaluates a polynomial, and carries the leading terms in two words, which
//! keeps it within 2 ulp everywhere. Each polynomial interpolates the function named above it at the
//! Chebyshev nodes of its interval.

mod circular;
mod complex;
mod double_word;
mod exponential;
mod logarithmic;
mod real;

use std::slice::from_raw_parts_mut;

use cutensor_core::{ElementType, Unary};
use num_complex::{Complex32, Complex64};

pub(crate) use complex::quotient;

use crate::arithmetic::Dense;
use crate::memory::Pointer;
use crate::simd::{Vector, with_vector};
use real::Real;

/// The elements that are copied and then replaced at once, in the first-level cache.
const CHUNK: usize = 512;
/// A vector loop takes whole groups of so many elements, so it is compiled without a remainder.
const GROUP: usize = 16;

/// # Safety
///
/// As for the methods of [`Dense`].
pub(crate) unsafe fn apply(unary: Unary, values: &Dense, from: Pointer, to: Pointer) {
    let Dense { set, element, length } = *values;
    for start in (0..length).step_by(CHUNK) {
        let (offset, length) = (start * element.size(), CHUNK.min(length - start));
        let chunk = to + offset;
        // SAFETY: the chunk lies in both blocks, each arm names their type, and the processor has
        // any `InstructionSet`.
        unsafe {
            Dense { length, ..*values }.copy(from + offset, chunk);
            match element {
                ElementType::Complex64 => complex::apply(unary, slice::<Complex64>(chunk, length)),
                ElementType::Complex32 => complex::apply(unary, slice::<Complex32>(chunk, length)),
                _ => with_vector!(set, element, V => apply_real::<V>(unary, slice(chunk, length))),
            }
        }
    }
}

unsafe fn slice<'a, T>(start: Pointer, length: usize) -> &'a mut [T] {
    // SAFETY: the caller guarantees the elements.
    unsafe { from_raw_parts_mut(start.span(length), length) }
}

unsafe fn apply_real<V: Vector<Lane: Real>>(unary: Unary, values: &mut [V::Lane]) {
    if const { !V::HAS_FMA }
        && let Some(function) = scalar(unary)
    {
        return values.iter_mut().for_each(|x| *x = Real::of(function(x.wide())));
    }
    let (groups, rest) = values.as_chunks_mut();
    // SAFETY: the caller guarantees the instruction set.
    unsafe {
        apply_to_groups::<V>(unary, groups);
        if let Some(&first) = rest.first() {
            let mut padded = [[first; GROUP]];
            padded[0][..rest.len()].copy_from_slice(rest);
            apply_to_groups::<V>(unary, &mut padded);
            rest.copy_from_slice(&padded[0][..rest.len()]);
        }
    }
}

/// The functions that need a fused multiply-add, for where that is a call. The standard library's
/// serve where they are accurate.
fn scalar(unary: Unary) -> Option<fn(f64) -> f64> {
    Some(match unary {
        Unary::Exp => f64::exp,
        Unary::Log => f64::ln,
        Unary::Sigmoid => exponential::sigmoid,
        Unary::Swish => exponential::swish,
        Unary::Softplus => logarithmic::softplus,
        Unary::Mish => exponential::mish,
        Unary::Sin => f64::sin,
        Unary::Cos => f64::cos,
        Unary::Tan => f64::tan,
        Unary::Sinh => exponential::sinh,
        Unary::Cosh => exponential::cosh,
        Unary::Tanh => exponential::tanh,
        Unary::Asin => f64::asin,
        Unary::Acos => f64::acos,
        Unary::Atan => f64::atan,
        Unary::Asinh => logarithmic::asinh,
        Unary::Acosh => logarithmic::acosh,
        Unary::Atanh => logarithmic::atanh,
        _ => return None,
    })
}

/// Takes at most a chunk.
#[inline(never)]
unsafe fn apply_to_groups<V: Vector<Lane: Real>>(unary: Unary, groups: &mut [[V::Lane; GROUP]]) {
    // SAFETY: the caller guarantees the instruction set.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let values = groups.as_flattened_mut();
                let is_periodic = matches!(unary, Unary::Sin | Unary::Cos | Unary::Tan);
                let mut arguments = None;
                if is_periodic && values.iter().fold(false, |any, &x| any | circular::is_far(x)) {
                    arguments.insert([values[0]; CHUNK])[..values.len()].copy_from_slice(values);
                }
                replace::<V>(unary, values);
                if let (Some(arguments), Some(function)) = (&arguments, scalar(unary)) {
                    for (value, &x) in values.iter_mut().zip(arguments) {
                        if circular::is_far(x) {
                            *value = Real::of(function(x.wide()));
                        }
                    }
                }
            },
        )
    }
}

#[inline(always)]
fn replace<V: Vector<Lane: Real>>(unary: Unary, values: &mut [V::Lane]) {
    macro_rules! each {
        (|$x:ident| $value:expr) => {
            for value in values {
                let $x = *value;
                *value = $value;
            }
        };
    }
    let [zero, one] = [0.0, 1.0].map(V::Lane::of);
    match unary {
        Unary::Neg => each!(|x| -x),
        Unary::Rcp => each!(|x| one / x),
        Unary::Sqrt => each!(|x| x.sqrt()),
        Unary::Abs => each!(|x| x.abs()),
        Unary::AbsSquared => each!(|x| x * x),
        Unary::Relu => each!(|x| if x < zero { zero } else { x }),
        Unary::Softsign => each!(|x| x / (one + x.abs())),
        Unary::Ceil => each!(|x| -(-x).floor()),
        Unary::Floor => each!(|x| x.floor()),
        _ if const { V::HAS_FMA } => match unary {
            Unary::Exp => each!(|x| exponential::exp(x)),
            Unary::Log => each!(|x| logarithmic::ln(x)),
            Unary::Sigmoid => each!(|x| exponential::sigmoid(x)),
            Unary::Swish => each!(|x| exponential::swish(x)),
            Unary::Softplus => each!(|x| logarithmic::softplus(x)),
            Unary::Mish => each!(|x| exponential::mish(x)),
            Unary::Sin => each!(|x| circular::sin(x)),
            Unary::Cos => each!(|x| circular::cos(x)),
            Unary::Tan => each!(|x| circular::tan(x)),
            Unary::Sinh => each!(|x| exponential::sinh(x)),
            Unary::Cosh => each!(|x| exponential::cosh(x)),
            Unary::Tanh => each!(|x| exponential::tanh(x)),
            Unary::Asin => each!(|x| circular::asin(x)),
            Unary::Acos => each!(|x| circular::acos(x)),
            Unary::Atan => each!(|x| circular::atan(x)),
            Unary::Asinh => each!(|x| logarithmic::asinh(x)),
            Unary::Acosh => each!(|x| logarithmic::acosh(x)),
            Unary::Atanh => each!(|x| logarithmic::atanh(x)),
            _ => unreachable!("a canonical problem has no {unary:?} of a real type"),
        },
        _ => unreachable!("{unary:?} has a scalar function"),
    }
}
