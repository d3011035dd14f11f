//! Networks, their orders and their plans.

use std::any::Any;
use std::time::Duration;

use cutensor::{Device, NetworkPlan, Objective};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::array::Array;
use crate::element::{Type, Typed};
use crate::error::OrRaise;
use crate::tensor::Tensor;
use crate::{device, work};

#[derive(Debug)]
#[pyclass(frozen, module = "cutensor_rs._native")]
pub struct Network(cutensor::Network);

/// The attributes of a `Search` in Python.
#[derive(FromPyObject)]
struct Search {
    minimize: Option<String>,
    effort: Option<u64>,
    time_limit: Option<f64>,
    seed: u64,
}

#[pymethods]
impl Network {
    /// Its modes are positions in `extents`.
    #[new]
    fn new(inputs: Vec<Vec<usize>>, output: Vec<usize>, extents: Vec<usize>) -> PyResult<Self> {
        cutensor::Network::new(inputs, output, extents.into_iter().enumerate()).map(Self).or_raise()
    }

    #[staticmethod]
    fn einsum(expression: &str, shapes: Vec<Vec<usize>>) -> PyResult<Self> {
        cutensor::Network::einsum(expression, &shapes).map(Self).or_raise()
    }

    fn plan(
        &self,
        py: Python<'_>,
        dtype: &str,
        gpu: Option<usize>,
        search: Search,
        path: Option<Vec<Vec<usize>>>,
        memory_limit: Option<usize>,
    ) -> PyResult<Plan> {
        let mut network = search.configure(self.0.clone())?;
        if let Some(path) = path {
            network = network.path(path);
        }
        if let Some(bytes) = memory_limit {
            network = network.memory_limit(bytes);
        }
        let device = device::open(py, gpu)?;
        with_type!(Type::from_name(dtype)?, T => {
            work::search(py, || network.plan::<T>(device)).map(|plan| Plan::new(plan, device))
        })
    }
}

impl Search {
    fn configure(&self, network: cutensor::Network) -> PyResult<cutensor::Network> {
        let refuse = |message: String| Err(PyValueError::new_err(message));
        let network = match (self.effort, self.time_limit) {
            (None, None) => network,
            (Some(moves), None) => network.effort(moves),
            (None, Some(seconds)) => match Duration::try_from_secs_f64(seconds) {
                Ok(time) => network.time_limit(time),
                Err(_) => return refuse(format!("time_limit is {seconds}, which is no duration")),
            },
            (Some(_), Some(_)) => return refuse("give an effort or a time_limit, not both".into()),
        };
        let network = match self.minimize.as_deref() {
            None => network,
            Some("flops") => network.objective(Objective::MultiplyAdds),
            Some("time") => network.objective(Objective::Time),
            Some(other) => return refuse(format!("minimize is '{other}', not 'flops' or 'time'")),
        };
        Ok(network.seed(self.seed))
    }
}

#[derive(Debug)]
#[pyclass(frozen, module = "cutensor_rs._native")]
pub struct Plan {
    /// A [`NetworkPlan`] of the planned type.
    plan: Box<dyn Any + Send + Sync>,
    device: &'static Device,
    #[pyo3(get)]
    path: Vec<Vec<usize>>,
    /// The elements and the multiply-adds of each.
    #[pyo3(get)]
    steps: Vec<(f64, f64)>,
    #[pyo3(get)]
    flops: f64,
    #[pyo3(get)]
    peak_bytes: usize,
    #[pyo3(get)]
    slices: u64,
    #[pyo3(get)]
    overhead: f64,
    #[pyo3(get)]
    summary: String,
}

impl Plan {
    fn new<T: Typed>(plan: NetworkPlan<T>, device: &'static Device) -> Self {
        Self {
            device,
            path: plan.path(),
            steps: plan.steps().iter().map(|step| (step.elements, step.multiply_adds)).collect(),
            flops: plan.flops(),
            peak_bytes: plan.peak_bytes(),
            slices: plan.slices(),
            overhead: plan.overhead(),
            summary: plan.to_string(),
            plan: Box::new(plan),
        }
    }
}

#[pymethods]
impl Plan {
    fn run(&self, py: Python<'_>, operands: Vec<Bound<'_, PyAny>>) -> PyResult<Tensor> {
        let (arrays, _, element) = Array::borrow_all(&operands)?;
        with_type!(element, T => {
            let other_type = || PyTypeError::new_err("the plan is for another type");
            let plan: &NetworkPlan<T> = self.plan.downcast_ref().ok_or_else(other_type)?;
            let views = arrays.iter().map(Array::view::<T>).collect::<PyResult<Vec<_>>>()?;
            Tensor::own(py, work::in_steps(py, self.device, || plan.run(&views))?)
        })
    }
}
