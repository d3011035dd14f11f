//! The decompositions. Axes go by number, and the new one is [`BOND`].

use std::ffi::CString;

use cutensor::{Complex32, Complex64, Decomposable, Eigh, Qr, Route, Svd, View};
use pyo3::exceptions::{PyRuntimeWarning, PyTypeError};
use pyo3::prelude::*;

use crate::array::Array;
use crate::element::{self, Type};
use crate::tensor::Tensor;
use crate::work;

const BOND: char = 'k';

/// As [`with_type`], with `$view` as a view of `$array`.
macro_rules! with_view {
    ($array:ident, $view:ident => $body:expr) => {
        with_view!($array, $view => $body; F32 f32, F64 f64, Complex32 Complex32, Complex64 Complex64)
    };
    ($array:ident, $view:ident => $body:expr; $($variant:ident $rust:ty),*) => {
        match $array.element {
            $(Type::$variant => {
                let $view = $array.view::<$rust>()?;
                $body
            })*
            half => {
                let name = element::name(half.in_dlpack())?;
                Err(PyTypeError::new_err(format!("cannot decompose {name}: convert it to float32")))
            }
        }
    };
}

/// The attributes of an `Axes` in Python.
#[derive(FromPyObject)]
pub struct Axes {
    batch: Vec<usize>,
    rows: Vec<usize>,
    columns: Vec<usize>,
}

/// The items of a dictionary in Python.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Truncation {
    max_extent: Option<usize>,
    discarded_weight: Option<f64>,
    absolute_cutoff: f64,
    relative_cutoff: f64,
}

impl Truncation {
    fn svd<'a, T: Decomposable>(&self, a: &'a View<'_, T>, axes: &Axes) -> Svd<'a, T> {
        let mut svd = Svd::new(a, &axes.rows, BOND).batch(&axes.batch);
        if let Some(extent) = self.max_extent {
            svd = svd.max_extent(extent);
        }
        if let Some(weight) = self.discarded_weight {
            svd = svd.discarded_weight(weight);
        }
        svd.absolute_cutoff(self.absolute_cutoff).relative_cutoff(self.relative_cutoff)
    }
}

#[pyfunction]
pub fn svd(a: &Bound<'_, PyAny>, axes: Axes, cut: Truncation) -> PyResult<([Tensor; 3], f64)> {
    let (py, array) = (a.py(), Array::borrow(a)?);
    with_view!(array, a => {
        let found = work::on(py, array.device, || cut.svd(&a, &axes).run())?;
        report(py, &found.route)?;
        let (u, s) = (Tensor::own(py, found.u)?, Tensor::own(py, found.s)?);
        Ok(([u, s, Tensor::own(py, found.vh)?], found.discarded_weight))
    })
}

#[pyfunction]
pub fn singular_values(a: &Bound<'_, PyAny>, axes: Axes, cut: Truncation) -> PyResult<Tensor> {
    let (py, array) = (a.py(), Array::borrow(a)?);
    with_view!(array, a => {
        let found = work::on(py, array.device, || cut.svd(&a, &axes).values())?;
        report(py, &found.route)?;
        Tensor::own(py, found.s)
    })
}

#[pyfunction]
pub fn qr(a: &Bound<'_, PyAny>, axes: Axes) -> PyResult<[Tensor; 2]> {
    let (py, array, Axes { batch, rows, .. }) = (a.py(), Array::borrow(a)?, &axes);
    with_view!(array, a => {
        let found = work::on(py, array.device, || Qr::new(&a, rows, BOND).batch(batch).run())?;
        report(py, &found.route)?;
        Ok([Tensor::own(py, found.q)?, Tensor::own(py, found.r)?])
    })
}

#[pyfunction]
pub fn eigh(a: &Bound<'_, PyAny>, axes: Axes) -> PyResult<[Tensor; 2]> {
    let (py, array, Axes { batch, rows, columns }) = (a.py(), Array::borrow(a)?, &axes);
    with_view!(array, a => {
        let eigh = || Eigh::new(&a, rows, columns, BOND).batch(batch).run();
        let found = work::on(py, array.device, eigh)?;
        report(py, &found.route)?;
        Ok([Tensor::own(py, found.values)?, Tensor::own(py, found.vectors)?])
    })
}

/// Work never moves to another device unannounced.
fn report(py: Python<'_>, route: &Route) -> PyResult<()> {
    let Some(reason) = &route.via_host else { return Ok(()) };
    let message = CString::new(format!("the matrix was decomposed on the CPU: {reason}"))?;
    PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &message, 2)
}
