//! Warning of a result that floating point has spoilt.

use anyhow::Result;
use cutensor::prelude::*;
use cutensor::{Complex64, NetworkPlan};
use cutensor_npy::Elements;

use super::operands::Array;
use crate::number::{Number, Type};

/// Every integer below this is an `f64`.
const EXACT_INTEGERS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// What is known of all the operands.
pub struct Audit {
    are_integers: bool,
    are_finite: bool,
    have_negatives: bool,
    /// No sum of products of their elements is greater.
    bound: f64,
}

impl Audit {
    pub fn new(arrays: &[Array]) -> Self {
        let are_integers = arrays.iter().all(|array| !array.header.dtype.is_floating());
        Self { are_integers, are_finite: true, have_negatives: false, bound: 1.0 }
    }

    pub fn add<T: Number>(&mut self, operand: &Elements<T>) {
        let values = || operand.values.iter().map(|value| value.widen());
        self.are_finite &= values().all(Complex64::is_finite);
        if self.are_integers {
            self.have_negatives |= values().any(|value| value.re < 0.0);
            self.bound *= values().map(|value| value.re.abs()).sum::<f64>().max(1.0);
        }
    }

    /// What is wrong with `result`, which `plan` made of `operands`.
    pub fn warning<T: Number>(
        &self,
        element: Type,
        plan: &NetworkPlan<T>,
        operands: &[View<'_, T>],
        result: &Tensor<T>,
    ) -> Result<Option<String>> {
        if self.are_finite && !all(result, Complex64::is_finite) {
            return Ok(Some(format!(
                "the operands are finite, but the result is not: {element} has overflowed; \
                 --scaled gives it as a mantissa and an exponent"
            )));
        }
        if !self.are_integers || self.bound < EXACT_INTEGERS {
            return Ok(None);
        }
        let is_small = |tensor: &Tensor<T>| all(tensor, |value| value.re.abs() < EXACT_INTEGERS);
        // Terms that cancel can be rounded although their sum is small.
        let is_exact =
            is_small(result) && (!self.have_negatives || is_small(&without_signs(plan, operands)?));
        let warning = "the integer result may not be exact: it or its terms reach 2^53, \
                       beyond which f64 cannot hold every integer";
        Ok((!is_exact).then(|| warning.to_owned()))
    }
}

fn all<T: Number>(on_cpu: &Tensor<T>, holds: impl Fn(Complex64) -> bool) -> bool {
    on_cpu.as_ndarray().is_some_and(|array| array.iter().all(|value| holds(value.widen())))
}

/// The result for the operands' absolute values, on the CPU.
fn without_signs<T: Number>(plan: &NetworkPlan<T>, operands: &[View<'_, T>]) -> Result<Tensor<T>> {
    let absolute = operands.iter().map(|operand| {
        let mut copy = operand.try_clone()?;
        Elementwise::new(Term::output().unary(Unary::Abs)).write_to(&mut copy)?;
        Ok(copy)
    });
    Ok(plan.run(&absolute.collect::<Result<Vec<_>>>()?)?.to_device(&Device::cpu())?)
}
