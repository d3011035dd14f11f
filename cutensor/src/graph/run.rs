//! One run of a planned network, with its options.

use num_complex::Complex64;

use super::job::Job;
use super::progress::Callback;
use super::slicing::Slice;
use super::team::{Alone, Team};
use super::worker::Worker;
use super::{Dataflow, Epilogue, Manner, RawNetworkPlan, RawScaled, SavedIntermediates};
use crate::lower::operand::{RawTensor, RawView, SlotMut, safety};
use crate::runtime::{Place, refuse_while_recording};
use crate::{Device, Error, Result};

pub(crate) struct RawRun<'a> {
    dataflow: &'a Dataflow,
    with_gradients: Option<&'a Dataflow>,
    /// Where the operands must be, and what messages call the owner of that device.
    home: (&'a Device, &'static str),
    limit: usize,
    manner: Manner,
    alpha: Complex64,
    pub(super) saved: Option<&'a SavedIntermediates>,
    /// `None` for the home device alone.
    pub devices: Option<&'a [Device]>,
    pub progress: Option<Callback<'a>>,
    #[cfg(feature = "mpi")]
    pub communicator: Option<&'a dyn mpi::traits::Communicator>,
}

impl<'a> RawRun<'a> {
    /// Without a memory limit.
    pub(super) fn new(
        dataflow: &'a Dataflow,
        home: (&'a Device, &'static str),
        manner: Manner,
        alpha: Complex64,
    ) -> Self {
        Self {
            dataflow,
            with_gradients: None,
            home,
            limit: usize::MAX,
            manner,
            alpha,
            saved: None,
            devices: None,
            progress: None,
            #[cfg(feature = "mpi")]
            communicator: None,
        }
    }

    pub fn of(plan: &'a RawNetworkPlan) -> Self {
        let (with_gradients, limit) = (plan.with_gradients.as_ref(), plan.limit);
        Self {
            with_gradients,
            limit,
            ..Self::new(&plan.value, (&plan.device, "the plan"), plan.manner, plan.alpha)
        }
    }

    /// For a dataflow that has gradients itself, and was sliced for `limit`.
    pub(super) fn with_gradients(self, limit: usize) -> Self {
        Self { with_gradients: Some(self.dataflow), limit, ..self }
    }

    /// Plans the kernels for `operands`, which need have no data, and for a new result.
    pub(super) fn prepare(&self, operands: &[RawView<'_>]) -> Result<()> {
        let (dataflow, (home, owner)) = (self.dataflow, self.home);
        dataflow.check(operands, home, owner)?;
        let (place, layout) = (Place::placeholder(home), &dataflow.output(0).descriptor);
        let result = RawView::over(place, usize::MAX, dataflow.working, layout)?;
        let (inputs, outputs) = (operands.iter().map(RawView::slot), [SlotMut(result.slot())]);
        Worker::new(dataflow, home, self.manner, inputs, outputs, None, [None; 2])?
            .enter(&Slice::new())
    }

    /// `alpha` times the result, and after it the gradients if there is a `cotangent`.
    pub fn outputs(
        self,
        operands: &[RawView<'_>],
        cotangent: Option<RawView<'_>>,
    ) -> Result<Vec<RawTensor>> {
        let alpha = self.alpha;
        self.run(operands, cotangent, |job, progress| job.run(alpha, progress))
    }

    /// As [`outputs`](Self::outputs), with an exponent for each.
    pub fn scaled_outputs(
        self,
        operands: &[RawView<'_>],
        cotangent: Option<RawView<'_>>,
    ) -> Result<Vec<RawScaled>> {
        let alpha = self.alpha;
        self.run(operands, cotangent, |job, progress| {
            if job.home.is_gpu() {
                refuse_while_recording("find a result's exponent")?;
            }
            match job.devices.iter().find(|device| !device.has_extended_range()) {
                Some(device) => device.planner(crate::Engine::Cutlass).map(|_| Vec::new()),
                None => job.run_scaled(alpha, progress),
            }
        })
    }

    /// Gives `alpha * result` to the `epilogue`, on the stream of `output`.
    pub fn write(
        self,
        operands: &[RawView<'_>],
        epilogue: Epilogue<'_>,
        output: SlotMut<'_>,
    ) -> Result<()> {
        let ((home, owner), place, alpha) = (self.home, output.0.place, self.alpha);
        let (given, wanted) =
            (output.0.descriptor.extents(), self.dataflow.result_layout().extents());
        let names = || ["the output", owner].map(str::to_owned);
        let misfit = || format!("the result has shape {wanted:?}, but the output has {given:?}");
        let checked =
            if given == wanted { Ok(()) } else { Err(Error::Layout { detail: misfit() }) }
                .and_then(|()| safety::check_same_device([place, Place::placeholder(home)], names))
                .and_then(|()| safety::check_has_data(place, || "the output".to_owned()));
        let elsewhere = checked.is_ok() && !place.device.shares_stream_with(home);
        let elsewhere = elsewhere.then(|| place.device.with_settings(home.settings()));
        let run = RawRun { home: (elsewhere.as_ref().unwrap_or(home), owner), ..self };
        // The error comes from within the run, where other ranks hear of it.
        run.run(operands, None, |job, progress| {
            checked.and_then(|()| job.run_into(alpha, epilogue, output, progress))
        })
    }

    fn run<R>(
        self,
        operands: &[RawView<'_>],
        cotangent: Option<RawView<'_>>,
        finish: impl FnOnce(Job<'_>, Option<Callback<'_>>) -> Result<R>,
    ) -> Result<R> {
        #[cfg(feature = "mpi")]
        if let Some(communicator) = self.communicator {
            return super::ranks::Ranks::together(communicator, |ranks| {
                ranks.require_same(
                    "plan",
                    (&self.dataflow(cotangent.is_some())?.recipe, self.limit),
                )?;
                ranks.require_same("kind of result", std::any::type_name::<R>())?;
                self.run_in(ranks, operands, cotangent, finish)
            });
        }
        self.run_in(&Alone, operands, cotangent, finish)
    }

    fn run_in<R>(
        self,
        team: &dyn Team,
        operands: &[RawView<'_>],
        cotangent: Option<RawView<'_>>,
        finish: impl FnOnce(Job<'_>, Option<Callback<'_>>) -> Result<R>,
    ) -> Result<R> {
        let dataflow = self.dataflow(cotangent.is_some())?;
        let Self { home: (home, owner), limit, manner, saved, devices, progress, .. } = self;
        let (given, planned) = (operands.len(), dataflow.recipe.graph.inputs.len());
        if given != planned {
            let detail = format!("there are {given} of them, not {planned}");
            return Err(Error::PlanMismatch { detail });
        }
        let devices = devices.unwrap_or(std::slice::from_ref(home));
        if devices.is_empty() {
            return Err(Error::InvalidArgument { detail: "a run needs a device".to_owned() });
        }
        let with_cotangent = cotangent.map(|cotangent| [operands, &[cotangent]].concat());
        let inputs = with_cotangent.as_deref().unwrap_or(operands);
        dataflow.check(inputs, home, owner)?;
        for (number, input) in inputs.iter().enumerate() {
            safety::check_has_data(input.place, || dataflow.name(number))?;
        }
        finish(Job { dataflow, inputs, home, devices, team, manner, limit, saved }, progress)
    }

    fn dataflow(&self, with_gradients: bool) -> Result<&'a Dataflow> {
        let detail = "the plan has no gradients: name operands with `Network::differentiate`";
        let missing = || Error::InvalidArgument { detail: detail.to_owned() };
        if with_gradients { self.with_gradients.ok_or_else(missing) } else { Ok(self.dataflow) }
    }
}
