//! The contestants that are written in Rust, as C functions that work on NumPy's own arrays.

mod convolution;
mod peak;

use std::ffi::{CStr, c_char, c_void};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use cpueinsum::strided_view::{StridedView, StridedViewMut};
use cpueinsum::{EinsumPlan, EinsumSpec, Exec, Layout, Pool, Scalar, Scratch, tcontract};
use cutensor::prelude::*;
use serde::Deserialize;

/// A call that is ready to be made.
type Job = Box<dyn FnMut() -> Result<()>>;

#[derive(Deserialize)]
struct Request {
    contestant: String,
    dtype: String,
    /// The inputs, and then the output.
    arrays: Vec<Array>,
    /// The name of a variant of `Unary`.
    unary: Option<String>,
    convolution: Option<convolution::Settings>,
}

#[derive(Deserialize)]
struct Array {
    labels: String,
    shape: Vec<usize>,
    address: usize,
}

impl Array {
    fn descriptor(&self) -> cutensor::Result<TensorDescriptor> {
        TensorDescriptor::row_major(self.labels.as_str(), &self.shape)
    }

    fn elements<T>(&self) -> *mut [T] {
        let start = std::ptr::with_exposed_provenance_mut(self.address);
        std::ptr::slice_from_raw_parts_mut(start, self.shape.iter().product())
    }
}

static TCONTRACT_POOL: LazyLock<Pool<'static>> = LazyLock::new(|| {
    let threads = std::env::var("RAYON_NUM_THREADS").expect("compare.py sets it").parse().unwrap();
    Pool::owned(threadteam::Pool::builder().threads(threads).build().unwrap())
});

/// Makes a job from a [`Request`] in JSON, or prints why not and returns null.
///
/// # Safety
///
/// `request` is a C string. Its arrays are row-major, apart, and outlive the job.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prepare(request: *const c_char) -> *mut c_void {
    // SAFETY: the caller vouches for the string and for the arrays.
    let job = || unsafe {
        let request: Request = serde_json::from_slice(CStr::from_ptr(request).to_bytes())?;
        match request.dtype.as_str() {
            "float32" => job::<f32>(&request),
            "float64" => job::<f64>(&request),
            "complex64" => job::<cutensor::Complex32>(&request),
            "complex128" => job::<cutensor::Complex64>(&request),
            other => bail!("unknown type {other}"),
        }
    };
    let job = job().inspect_err(|error| eprintln!("{error}"));
    job.map_or(std::ptr::null_mut(), |job| Box::into_raw(Box::new(job)).cast())
}

/// Runs the job `count` times. Returns whether it succeeded, having printed why if not.
///
/// # Safety
///
/// `job` is from [`prepare`], and nothing else uses it or its arrays meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn run(job: *mut c_void, count: u32) -> bool {
    // SAFETY: the caller vouches for the job.
    let job = unsafe { &mut *job.cast::<Job>() };
    (0..count).try_for_each(|_| job()).inspect_err(|error| eprintln!("{error}")).is_ok()
}

/// # Safety
///
/// `job` is from [`prepare`], and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn release(job: *mut c_void) {
    // SAFETY: the caller gives the job back.
    drop(unsafe { Box::from_raw(job.cast::<Job>()) });
}

unsafe fn job<T: Element + Scalar>(request: &Request) -> Result<Job> {
    let Some((output, inputs)) = request.arrays.split_last() else { bail!("no output") };
    // SAFETY: the caller vouches for the arrays.
    let (inputs, output) = unsafe {
        let inputs = inputs.iter().map(|array| Ok((&*array.elements::<T>(), array.descriptor()?)));
        (inputs.collect::<Result<Vec<_>>>()?, (&mut *output.elements::<T>(), output.descriptor()?))
    };
    if let Some(settings) = request.convolution {
        return convolution::job(settings, &inputs, output);
    }
    match request.contestant.as_str() {
        "cutensor" => {
            with_cutensor(&inputs, request.unary.as_deref().map(unary).transpose()?, output)
        }
        "cutensor plan" => with_plan(&inputs, Precision::Full, output),
        "cutensor 3m" => with_plan(&inputs, Precision::Complex3m, output),
        "tcontract" => with_tcontract(&request.arrays, &inputs, output),
        other => bail!("unknown contestant {other}"),
    }
}

fn unary(name: &str) -> Result<Unary> {
    use Unary::*;
    let known = [
        Exp, Log, Sigmoid, Swish, Softplus, Softsign, Mish, Sin, Cos, Tan, Sinh, Cosh, Tanh, Asin,
        Acos, Atan, Asinh, Acosh, Atanh,
    ];
    let found = known.into_iter().find(|unary| format!("{unary:?}") == name);
    found.with_context(|| format!("unknown function {name}"))
}

/// Uses the plain functions, which look their plan up on every call.
fn with_cutensor<T: Element>(
    inputs: &[(&'static [T], TensorDescriptor)],
    unary: Option<Unary>,
    (output, descriptor): (&'static mut [T], TensorDescriptor),
) -> Result<Job> {
    let is_sum = inputs[0].1.extents().len() > descriptor.extents().len();
    let inputs = inputs.iter().map(|(data, descriptor)| View::from_slice(data, descriptor));
    let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    let mut output = ViewMut::from_slice(output, &descriptor)?;
    Ok(Box::new(move || match (&inputs[..], unary) {
        ([a], Some(unary)) => Ok(Permutation::new(a).unary(unary).write_to(&mut output)?),
        ([a], None) if is_sum => Ok(Reduction::new(a, Reduce::Sum).write_to(&mut output)?),
        ([a], None) => Ok(cutensor::permute(a, &mut output)?),
        ([a, b], _) => Ok(cutensor::contract(a, b, &mut output)?),
        _ => bail!("a case has one input or two"),
    }))
}

fn with_plan<T: Element>(
    inputs: &[(&'static [T], TensorDescriptor)],
    precision: Precision,
    (output, descriptor): (&'static mut [T], TensorDescriptor),
) -> Result<Job> {
    let [(a, a_form), (b, b_form)] = inputs else { bail!("a contraction has two inputs") };
    let (a, b) = (View::from_slice(a, a_form)?, View::from_slice(b, b_form)?);
    let mut output = ViewMut::from_slice(output, &descriptor)?;
    let plan = Contraction::<T>::new(&a, &b).precision(precision).plan(&output)?;
    Ok(Box::new(move || Ok(plan.run(&a, &b, &mut output)?)))
}

/// Plans once, outside the timing, since it has no cache of plans.
fn with_tcontract<T: Scalar>(
    arrays: &[Array],
    inputs: &[(&'static [T], TensorDescriptor)],
    (output, descriptor): (&'static mut [T], TensorDescriptor),
) -> Result<Job> {
    let labels: Vec<Vec<_>> =
        arrays.iter().map(|array| array.labels.bytes().map(i64::from).collect()).collect();
    let labels: Vec<_> = labels.iter().map(Vec::as_slice).collect();
    let inputs =
        inputs.iter().map(|(data, form)| StridedView::new(data, form.extents(), form.strides(), 0));
    let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    let mut output = StridedViewMut::new(output, descriptor.extents(), descriptor.strides(), 0)?;
    // Its einsum permutes several times more slowly than this.
    if let [from, to] = labels[..] {
        let order: Vec<_> =
            to.iter().filter_map(|label| from.iter().position(|x| x == label)).collect();
        return Ok(Box::new(move || {
            let mut exec = Exec::new(&TCONTRACT_POOL, TCONTRACT_POOL.size())?;
            Ok(tcontract::permute(&mut exec, &inputs[0], &order, &mut output)?)
        }));
    }
    let spec = EinsumSpec::new(&labels[..2], labels[2], &[[0, 1]])?;
    let layouts: Vec<_> = inputs.iter().map(Layout::of).collect();
    let plan = EinsumPlan::<T>::new(&spec, &layouts, Layout::of_mut(&output))?;
    let mut scratch = Scratch::new();
    Ok(Box::new(move || {
        let mut exec = Exec::new(&TCONTRACT_POOL, TCONTRACT_POOL.size())?;
        Ok(plan.execute_into(&mut exec, &inputs, &mut output, &mut scratch)?)
    }))
}
