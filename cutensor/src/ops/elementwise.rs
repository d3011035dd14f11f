//! `D = (alpha * f(A) op beta * g(B)) op gamma * h(C)`.

use std::marker::PhantomData;

use num_complex::Complex64;
use smallvec::{SmallVec, smallvec};

use super::shared::{describe_plan, engine_options};
use crate::dispatch::{Call, ONE, RawPlan};
use crate::lower::Operation;
use crate::operand::{Slot, SlotMut};
use crate::options::Options;
use crate::problem::{A, C};
use crate::{AsView, AsViewMut, Binary, Element, Error, IntoScalar, Result, Unary};

/// `c = a operator b`, matching axes by label.
///
/// An input is broadcast along the modes of `c` that it lacks. For scalars, unary operators, a third
/// input and updates in place, see [`Elementwise`].
///
/// ```
/// use cutensor::prelude::*;
///
/// let device = Device::best();
/// let a = device.from_vec("ij", [2, 2], vec![2.0, 4.0, 3.0, 9.0])?;
/// let row_scale = device.from_vec("i", [2], vec![2.0, 3.0])?;
/// let mut c = device.zeros("ij", [2, 2])?;
/// cutensor::elementwise(&a, Binary::Div, &row_scale, &mut c)?;
/// assert_eq!(c.to_vec()?, [1.0, 2.0, 1.0, 3.0]);
/// # Ok::<(), cutensor::Error>(())
/// ```
pub fn elementwise<T: Element>(
    a: &impl AsView<T>,
    operator: Binary,
    b: &impl AsView<T>,
    c: &mut impl AsViewMut<T>,
) -> Result<()> {
    Elementwise::new(a).then(operator, b).write_to(c)
}

/// One operand of an [`Elementwise`] operation: `scalar * unary(tensor)`.
///
/// A reference to a tensor or a view converts into the plain term.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Term<'a, T> {
    /// `None` for the output itself.
    source: Option<Slot<'a>>,
    scalar: Complex64,
    unary: Unary,
    element: PhantomData<T>,
}

impl<'a, T: Element> Term<'a, T> {
    /// The elements of `tensor`.
    pub fn new(tensor: &'a impl AsView<T>) -> Self {
        Self { source: Some(tensor.slot()), ..Self::output() }
    }

    /// The elements that the output has before the operation. This is how to update in place.
    pub fn output() -> Self {
        Self { source: None, scalar: ONE, unary: Unary::Identity, element: PhantomData }
    }

    /// Sets the operator, which is applied before the scalar.
    pub fn unary(self, unary: Unary) -> Self {
        Self { unary, ..self }
    }

    /// Sets the scalar.
    pub fn scale(self, scalar: impl IntoScalar<T::Scalar>) -> Self {
        Self { scalar: scalar.widen(), ..self }
    }
}

impl<'a, T: Element, X: AsView<T>> From<&'a X> for Term<'a, T> {
    fn from(tensor: &'a X) -> Self {
        Self::new(tensor)
    }
}

/// One, two or three [`Term`]s, combined from left to right in one pass over memory.
///
/// All have the output's type. [`Permutation`](crate::Permutation) converts, and takes the absolute
/// value of a complex tensor, or its square, into a real one.
///
/// ```
/// use cutensor::prelude::*;
///
/// // y = (2 * x + y) * |w|, in place.
/// let device = Device::best();
/// let x = device.from_vec("i", [2], vec![1.0, 2.0])?;
/// let w = device.from_vec("i", [2], vec![-1.0, 10.0])?;
/// let mut y = device.from_vec("i", [2], vec![5.0, 5.0])?;
/// Elementwise::new(Term::new(&x).scale(2.0))
///     .then(Binary::Add, Term::output())
///     .then(Binary::Mul, Term::new(&w).unary(Unary::Abs))
///     .write_to(&mut y)?;
/// assert_eq!(y.to_vec()?, [7.0, 90.0]);
/// # Ok::<(), cutensor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until `write_to` or `plan`"]
pub struct Elementwise<'a, T> {
    terms: SmallVec<[Term<'a, T>; 3]>,
    operators: SmallVec<[Binary; 2]>,
    options: Options,
}

impl<'a, T: Element> Elementwise<'a, T> {
    /// Starts with `first`.
    pub fn new(first: impl Into<Term<'a, T>>) -> Self {
        Self { terms: smallvec![first.into()], operators: smallvec![], options: Options::default() }
    }

    /// Combines the result so far, on the left, with `next`.
    pub fn then(mut self, operator: Binary, next: impl Into<Term<'a, T>>) -> Self {
        self.operators.push(operator);
        self.terms.push(next.into());
        self
    }

    engine_options!(options);

    /// Overwrites `output` with the result.
    pub fn write_to(&self, output: &mut impl AsViewMut<T>) -> Result<()> {
        self.call()?.run(output.slot_mut())
    }

    /// Chooses a kernel for these layouts, to run many times.
    pub fn plan(&self, output: &impl AsView<T>) -> Result<ElementwisePlan<T>> {
        let raw = RawPlan::new(&self.call()?, output.slot())?;
        Ok(ElementwisePlan { raw, terms: self.terms.len(), element: PhantomData })
    }

    fn call(&self) -> Result<Call<'a>> {
        let count = self.terms.len();
        if count > 3 {
            let detail = format!("an element-wise operation has at most 3 terms, not {count}");
            return Err(Error::Unsupported { detail });
        }
        let terms =
            std::array::from_fn(|slot| self.terms.get(slot).copied().unwrap_or_else(Term::output));
        let unary = terms.map(|term| term.unary);
        Ok(Call {
            operation: Operation::Elementwise { unary, binary: self.operators.clone() },
            inputs: terms.map(|term| term.source),
            scalars: terms.map(|term| term.scalar),
            options: self.options,
        })
    }
}

/// An element-wise operation made ready to run, as a [`Plan`](crate::Plan) is for a contraction.
#[derive(Clone, Debug)]
pub struct ElementwisePlan<T> {
    raw: RawPlan,
    terms: usize,
    element: PhantomData<T>,
}

impl<T: Element> ElementwisePlan<T> {
    /// Runs with the builder's scalars, and one input for each term that is not the output.
    pub fn run(&self, inputs: &[&dyn AsView<T>], output: &mut impl AsViewMut<T>) -> Result<()> {
        self.launch(self.raw.scalars, inputs, output.slot_mut())
    }

    /// As [`run`](Self::run), with another scalar for each term.
    pub fn run_scaled(
        &self,
        scalars: &[impl IntoScalar<T::Scalar>],
        inputs: &[&dyn AsView<T>],
        output: &mut impl AsViewMut<T>,
    ) -> Result<()> {
        check_count("scalars", self.terms, scalars.len())?;
        let scalars =
            std::array::from_fn(|slot| scalars.get(slot).map_or(ONE, |scalar| scalar.widen()));
        self.launch(scalars, inputs, output.slot_mut())
    }

    fn launch(
        &self,
        scalars: [Complex64; 3],
        inputs: &[&dyn AsView<T>],
        output: SlotMut<'_>,
    ) -> Result<()> {
        let taken = || (A..=C).filter(|&slot| self.raw.takes(slot));
        check_count("inputs", taken().count(), inputs.len())?;
        let mut slots = [None; 3];
        taken().zip(inputs).for_each(|(slot, input)| slots[slot] = Some(input.slot()));
        self.raw.run(slots, scalars, output)
    }
}

fn check_count(what: &str, planned: usize, given: usize) -> Result<()> {
    if planned == given {
        return Ok(());
    }
    Err(Error::PlanMismatch { detail: format!("it takes {planned} {what}, not {given}") })
}

describe_plan!(ElementwisePlan<T>);
