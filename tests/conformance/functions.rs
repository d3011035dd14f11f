//! The unary operators over the whole range of each type, against values from mpmath.

use cases::RecordedFunction;
use cutensor::prelude::*;
use cutensor::{Complex32, Complex64, bf16, f16};
use cutensor_tests::{Number, Outcome, Suite, Target, c64};

const RECORDED: [Unary; 22] = {
    use Unary::*;
    [
        Rcp, Sqrt, Exp, Log, Abs, Sigmoid, Swish, Softplus, Softsign, Mish, Sin, Sinh, Asin, Asinh,
        Cos, Cosh, Acos, Acosh, Tan, Tanh, Atan, Atanh,
    ]
};

/// The spacing of a type's numbers at 1, and the least normal one.
#[derive(Clone, Copy)]
struct Format {
    epsilon: f64,
    least: f64,
}

/// Whether `found` will do for the rounded value `expected`.
type Judge = fn(Format, Complex64, Complex64) -> bool;

pub fn register(suite: &mut Suite) {
    let format = |epsilon, least| Format { epsilon, least };
    let single = format(f32::EPSILON.into(), f32::MIN_POSITIVE.into());
    let double = format(f64::EPSILON, f64::MIN_POSITIVE);
    add::<f16>(suite, format(f16::EPSILON.into(), f16::MIN_POSITIVE.into()));
    add::<bf16>(suite, format(bf16::EPSILON.into(), bf16::MIN_POSITIVE.into()));
    add::<f32>(suite, single);
    add::<f64>(suite, double);
    add::<Complex32>(suite, single);
    add::<Complex64>(suite, double);
    suite.everywhere("functions::special_values", special_values);
}

fn add<T: Number>(suite: &mut Suite, format: Format) {
    let name = format!("functions::sweep::{}", T::NAME);
    let on_cpu = if T::COMPLEX { is_within::<2> } else { is_within::<1> };
    suite.on(&[Target::Cpu], &name, move |device| sweep::<T>(device, format, on_cpu, true));
    suite.on(Target::GPUS, &name, move |device| sweep::<T>(device, format, is_close, false));
}

/// Each part is at most so many numbers away. The expected one is itself off by half an ulp.
fn is_within<const STEPS: u8>(format: Format, found: Complex64, expected: Complex64) -> bool {
    [(found.re, expected.re), (found.im, expected.im)].into_iter().all(|(found, expected)| {
        let binade = f64::from_bits(expected.to_bits() & f64::INFINITY.to_bits()).max(format.least);
        let is_near = (found - expected).abs() <= f64::from(STEPS) * (binade * format.epsilon);
        (expected.is_finite() && is_near)
            || found == expected
            || (found.is_nan() && expected.is_nan())
    })
}

/// NVIDIA's functions are good to a few ulp, of the modulus. A complex logarithm near 0 has the
/// absolute error of that modulus, and a result near the least normal number may be lost.
fn is_close(format: Format, found: Complex64, expected: Complex64) -> bool {
    let size = if expected.im == 0.0 { expected.norm() } else { expected.norm().max(1.0) };
    let error = 8.0 * format.epsilon * size + 1024.0 * format.least;
    is_within::<2>(format, found, expected)
        || (expected.is_finite() && (found - expected).norm() <= error)
}

fn evaluate<T: Number>(device: &Device, unary: Unary, values: Vec<T>) -> cutensor::Result<Vec<T>> {
    let mut results = device.zeros::<T>("i", [values.len()])?;
    let arguments = device.from_vec("i", [values.len()], values)?;
    Permutation::new(&arguments).unary(unary).write_to(&mut results)?;
    results.to_vec()
}

/// The recorded arguments that `T` holds exactly, with their results.
fn points<T: Number>(function: &RecordedFunction) -> Vec<[Complex64; 2]> {
    let lines = if T::COMPLEX { &function.complex } else { &function.real };
    let points = lines.iter().map(|line| {
        let numbers: Vec<f64> = line.split(' ').map(|number| number.parse().unwrap()).collect();
        match numbers[..] {
            [x, y] => [x.into(), y.into()],
            [a, b, c, d] => [c64(a, b), c64(c, d)],
            _ => panic!("{line:?} is no argument and result"),
        }
    });
    points.filter(|&[argument, _]| T::round(argument) == argument).collect()
}

/// Without `is_scaled`, an engine may fail where the modulus of a complex number is out of range.
fn sweep<T: Number>(device: &Device, format: Format, judge: Judge, is_scaled: bool) -> Outcome {
    let mut wrong = Vec::new();
    for (unary, function) in RECORDED.into_iter().zip(cases::functions()) {
        assert_eq!(function.name, format!("{unary:?}"));
        let mut points = points::<T>(&function);
        let is_in_range = |z: &Complex64| (format.least..0.5 / format.least).contains(&z.norm());
        points.retain(|point| is_scaled || !T::COMPLEX || point.iter().all(is_in_range));
        assert!(points.len() >= 8 || (T::COMPLEX && function.complex.is_empty()), "{unary:?}");
        let arguments = points.iter().map(|&[argument, _]| T::narrow(argument)).collect();
        let results =
            if points.is_empty() { Vec::new() } else { evaluate(device, unary, arguments)? };
        for ([argument, expected], found) in points.into_iter().zip(results) {
            let (found, expected) = (found.to_c64(), T::round(expected));
            if !judge(format, found, expected) {
                wrong.push(format!("{unary:?}({argument:e}) is {expected:e}, not {found:e}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    Ok(())
}

/// Zeros keep their sign, and infinities give the limit.
fn special_values(device: &Device) -> Outcome {
    use Unary::*;
    let (infinity, nan, right) = (f64::INFINITY, f64::NAN, std::f64::consts::FRAC_PI_2);
    let cases = [
        (Exp, [1.0, 0.0, infinity]),
        (Log, [-infinity, nan, infinity]),
        (Sigmoid, [0.5, 0.0, 1.0]),
        (Softplus, [std::f64::consts::LN_2, 0.0, infinity]),
        (Sin, [-0.0, nan, nan]),
        (Cos, [1.0, nan, nan]),
        (Tan, [-0.0, nan, nan]),
        (Sinh, [-0.0, -infinity, infinity]),
        (Cosh, [1.0, infinity, infinity]),
        (Tanh, [-0.0, -1.0, 1.0]),
        (Asin, [-0.0, nan, nan]),
        (Atan, [-0.0, -right, right]),
        (Asinh, [-0.0, -infinity, infinity]),
        (Acosh, [nan, nan, infinity]),
        (Atanh, [-0.0, nan, nan]),
    ];
    // A GPU library may add a zero to its result, and that loses a sign.
    let text = |value: f64| format!("{:?}", if device.is_gpu() { value + 0.0 } else { value });
    for (unary, expected) in cases {
        let found = evaluate(device, unary, vec![-0.0, -infinity, infinity])?;
        assert_eq!(Vec::from_iter(found.into_iter().map(text)), expected.map(text), "{unary:?}");
    }
    Ok(())
}
