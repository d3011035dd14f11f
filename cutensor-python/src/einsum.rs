//! Einsum, and copies between types.

use cutensor::{AsView, Complex64, Device, Einsum, Permutation, View, binding, operands};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::array::{self, Array};
use crate::element::Typed;
use crate::error::OrRaise;
use crate::tensor::Tensor;
use crate::work;

/// Up to this product of the operands' sizes, a call takes less time than handing the GIL over.
const MOST_WORK_UNDER_GIL: usize = 1 << 12;

/// The commonest call, on NumPy arrays of one type that are usable as they are. For any other
/// arguments it gives `None`.
#[pyfunction]
#[pyo3(signature = (expression, operands, out=None))]
pub fn plain_einsum<'py>(
    expression: &str,
    operands: &Bound<'py, PyTuple>,
    out: Option<Bound<'py, PyAny>>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let (py, objects) = (operands.py(), operands.iter().collect::<Vec<_>>());
    let all: Option<Vec<_>> = objects.iter().chain(&out).map(Array::of_numpy).collect();
    let Some(all @ [first, rest @ ..]) = all.as_deref() else { return Ok(None) };
    if rest.iter().any(|array| array.element != first.element) {
        return Ok(None);
    }
    let (arrays, output) = all.split_at(objects.len());
    let call = Call { py, expression, arrays, device: first.device, alpha: Complex64::ONE };
    match output.first() {
        None => with_type!(first.element, T => call.to_new::<T>()).map(Some),
        Some(output) if output.can_be_written() => {
            with_type!(first.element, T => call.add_to::<T>(Complex64::ZERO, output))?;
            Ok(out.clone())
        }
        Some(_) => Ok(None),
    }
}

/// `out = alpha * einsum(expression, operands) + beta * out`, all of one type.
#[pyfunction]
#[pyo3(signature = (expression, operands, out=None, alpha=Complex64::ONE, beta=Complex64::ZERO))]
pub fn einsum<'py>(
    py: Python<'py>,
    expression: &str,
    operands: Vec<Bound<'py, PyAny>>,
    out: Option<Bound<'py, PyAny>>,
    alpha: Complex64,
    beta: Complex64,
) -> PyResult<Bound<'py, PyAny>> {
    let (arrays, device, element) = Array::borrow_all(&operands)?;
    let call = Call { py, expression, arrays: &arrays, device, alpha };
    let Some(out) = out else { return with_type!(element, T => call.to_new::<T>()) };
    with_type!(element, T => call.add_to::<T>(beta, &Array::borrow(&out)?))?;
    Ok(out)
}

/// Converts `source` into `target`, which has its shape.
#[pyfunction]
pub fn copy(py: Python<'_>, source: &Bound<'_, PyAny>, target: &Bound<'_, PyAny>) -> PyResult<()> {
    let (source, target) = (Array::borrow(source)?, Array::borrow(target)?);
    if source.overlaps(&target) {
        return Err(PyValueError::new_err("a copy cannot overlap its source"));
    }
    with_type!(source.element, A => with_type!(target.element, B => {
        // SAFETY: the source is apart from it.
        let (from, mut to) = (source.view::<A>()?, unsafe { target.view_mut::<B>() }?);
        work::on(py, target.device, || Permutation::new(&from).write_to(&mut to))
    }))
}

struct Call<'a, 'py> {
    py: Python<'py>,
    expression: &'a str,
    arrays: &'a [Array<'a>],
    device: &'a Device,
    alpha: Complex64,
}

impl<'py> Call<'_, 'py> {
    /// NumPy allocates what it can. The result then owns its data, and is not cleared first.
    fn to_new<T: Typed>(&self) -> PyResult<Bound<'py, PyAny>> {
        let Self { py, expression, arrays, alpha, .. } = *self;
        let Some(number) = T::ELEMENT.in_numpy().filter(|_| !self.device.is_gpu()) else {
            let views = self.views::<T>()?;
            let einsum = || Einsum::new(expression, &operands(&views)).alpha(T::scalar(alpha));
            let result = self.run(|| einsum().to_tensor())?;
            return Ok(Bound::new(py, Tensor::own(py, result)?)?.into_any());
        };
        let shapes: Vec<_> = arrays.iter().map(|array| array.descriptor.extents()).collect();
        let find_shape = || binding::result_shape::<T>(expression, &shapes);
        // Many operands take a while to order.
        let shape = if arrays.len() > 8 { work::detached(py, find_shape) } else { find_shape() };
        let result = array::empty(py, &shape.or_raise()?, number)?;
        self.add_to::<T>(Complex64::ZERO, &Array::borrow(&result)?)?;
        Ok(result)
    }

    fn add_to<T: Typed>(&self, beta: Complex64, output: &Array<'_>) -> PyResult<()> {
        let Self { expression, arrays, alpha, .. } = *self;
        let views = self.views::<T>()?;
        let overlapping = || (0..arrays.len()).filter(|&number| arrays[number].overlaps(output));
        // SAFETY: each operand that overlaps it is replaced by a copy before it is used.
        let mut target = unsafe { output.view_mut::<T>() }?;
        self.run(|| {
            let copy = |number: usize| Ok((number, views[number].try_clone()?));
            let copies = overlapping().map(copy).collect::<cutensor::Result<Vec<_>>>()?;
            let mut list: Vec<&dyn cutensor::Operand<T>> = operands(&views);
            copies.iter().for_each(|(number, copy)| list[*number] = copy);
            let einsum = Einsum::new(expression, &list).alpha(T::scalar(alpha));
            einsum.beta(T::scalar(beta)).add_to(&mut target)
        })
    }

    fn views<T: Typed>(&self) -> PyResult<Vec<View<'_, T>>> {
        self.arrays.iter().map(Array::view).collect()
    }

    fn run<R: Send>(&self, work: impl FnOnce() -> cutensor::Result<R> + Send) -> PyResult<R> {
        let size = |array: &Array<'_>| array.descriptor.len().max(1);
        let most_work = self.arrays.iter().map(size).fold(1, usize::saturating_mul);
        if most_work <= MOST_WORK_UNDER_GIL && !self.device.is_gpu() {
            work().or_raise()
        } else if self.arrays.len() <= 2 {
            work::on(self.py, self.device, work)
        } else {
            work::in_steps(self.py, self.device, work)
        }
    }
}
