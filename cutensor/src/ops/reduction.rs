//! `D = alpha * reduce(unary(A)) + beta * C`.

use std::marker::PhantomData;

use num_complex::Complex64;

use super::shared::{describe_plan, engine_options};
use crate::dispatch::{Call, RawPlan, ZERO};
use crate::lower::Operation;
use crate::problem::C;
use crate::{AsView, AsViewMut, Element, IntoScalar, Reduce, Result, Unary};

/// Folds the modes of `a` that `r` lacks with `operator`, and overwrites `r`.
///
/// Long sums are taken in blocks, so their error grows far more slowly than their length. For
/// scaling, accumulation and an operator on the elements, see [`Reduction`].
///
/// ```
/// use cutensor::prelude::*;
///
/// let device = Device::best();
/// let a = device.from_vec("ij", [2, 3], vec![1.0, 5.0, 2.0, -7.0, -3.0, -4.0])?;
/// let mut greatest = device.zeros("i", [2])?;
/// cutensor::reduce(&a, Reduce::Max, &mut greatest)?;
/// assert_eq!(greatest.to_vec()?, [5.0, -3.0]);
/// # Ok::<(), cutensor::Error>(())
/// ```
pub fn reduce<T: Element>(
    a: &impl AsView<T>,
    operator: Reduce,
    r: &mut impl AsViewMut<T>,
) -> Result<()> {
    Call::reduction(a.slot(), operator).run(r.slot_mut())
}

/// A reduction with options: `D = alpha * reduce(unary(A)) + beta * C`.
///
/// ```
/// use cutensor::prelude::*;
///
/// let device = Device::best();
/// let a = device.from_vec("i", [2], vec![3.0, -4.0])?;
/// let mut mean_square = device.zeros("", [])?;
/// Reduction::new(&a, Reduce::Sum).unary(Unary::AbsSquared).alpha(0.5).write_to(&mut mean_square)?;
/// assert_eq!(mean_square.to_scalar()?, 12.5);
/// # Ok::<(), cutensor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until `write_to`, `add_to` or `plan`"]
pub struct Reduction<'a, T> {
    call: Call<'a>,
    beta: Option<Complex64>,
    element: PhantomData<T>,
}

impl<'a, T: Element> Reduction<'a, T> {
    /// Starts a reduction of `a`.
    pub fn new(a: &'a impl AsView<T>, operator: Reduce) -> Self {
        Self { call: Call::reduction(a.slot(), operator), beta: None, element: PhantomData }
    }

    /// Applies `operator` to each element before it is folded in.
    pub fn unary(mut self, operator: Unary) -> Self {
        if let Operation::Reduction { unary, .. } = &mut self.call.operation {
            *unary = operator;
        }
        self
    }

    /// Scales the reduced value. The default is 1.
    pub fn alpha(mut self, alpha: impl IntoScalar<T::Scalar>) -> Self {
        self.call.scalars[0] = alpha.widen();
        self
    }

    /// Scales what the reduced value is added to, by [`plus`](Self::plus) or
    /// [`add_to`](Self::add_to). The default is 1. With 0, that operand is never read.
    pub fn beta(mut self, beta: impl IntoScalar<T::Scalar>) -> Self {
        self.beta = Some(beta.widen());
        self
    }

    /// Adds `c`, which is broadcast along the output's modes that it lacks.
    pub fn plus(mut self, c: &'a impl AsView<T>) -> Self {
        self.call.inputs[C] = Some(c.slot());
        self
    }

    engine_options!(call.options);

    /// Overwrites `output` with the result, and never reads it.
    pub fn write_to(&self, output: &mut impl AsViewMut<T>) -> Result<()> {
        self.call.clone().with_beta(self.beta, false)?.run(output.slot_mut())
    }

    /// Runs with `output` itself as C.
    pub fn add_to(&self, output: &mut impl AsViewMut<T>) -> Result<()> {
        self.call.clone().with_beta(self.beta, true)?.run(output.slot_mut())
    }

    /// Chooses a kernel for these layouts, to run many times.
    pub fn plan(&self, output: &impl AsView<T>) -> Result<ReductionPlan<T>> {
        let mut raw = RawPlan::new(&self.call, output.slot())?;
        raw.scalars[1] = self.beta.unwrap_or(ZERO);
        Ok(ReductionPlan { raw, element: PhantomData })
    }
}

/// A reduction made ready to run, as a [`Plan`](crate::Plan) is for a contraction.
#[derive(Clone, Debug)]
pub struct ReductionPlan<T> {
    raw: RawPlan,
    element: PhantomData<T>,
}

impl<T: Element> ReductionPlan<T> {
    /// `d = alpha * reduce(a)`, with the builder's alpha. `d` is overwritten and never read.
    pub fn run(&self, a: &impl AsView<T>, d: &mut impl AsViewMut<T>) -> Result<()> {
        self.raw.run([Some(a.slot()), None, None], self.raw.alpha_alone()?, d.slot_mut())
    }

    /// `d = alpha * reduce(a) + beta * d`.
    pub fn run_scaled(
        &self,
        alpha: impl IntoScalar<T::Scalar>,
        a: &impl AsView<T>,
        beta: impl IntoScalar<T::Scalar>,
        d: &mut impl AsViewMut<T>,
    ) -> Result<()> {
        let scalars = [alpha.widen(), beta.widen(), ZERO];
        self.raw.run([Some(a.slot()), None, None], scalars, d.slot_mut())
    }

    /// `d = alpha * reduce(a) + beta * c`. `c` is laid out like the builder's
    /// [addend](Reduction::plus), or like `d` if it had none.
    pub fn run_plus(
        &self,
        alpha: impl IntoScalar<T::Scalar>,
        a: &impl AsView<T>,
        beta: impl IntoScalar<T::Scalar>,
        c: &impl AsView<T>,
        d: &mut impl AsViewMut<T>,
    ) -> Result<()> {
        let scalars = [alpha.widen(), beta.widen(), ZERO];
        self.raw.run([Some(a.slot()), None, Some(c.slot())], scalars, d.slot_mut())
    }
}

describe_plan!(ReductionPlan<T>);
