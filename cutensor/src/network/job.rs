//! One run of a plan, with its slices dealt out to devices and ranks.

use std::ops::Range;

use super::dataflow::Dataflow;
use super::lowering::Manner;
use super::progress::{Callback, Reporter};
use super::worker::Worker;
use crate::dispatch::{ONE, transfer};
use crate::operand::{RawTensor, RawView};
use crate::{Device, Precision, Result};

/// The processes that share a run.
pub(super) trait Team {
    /// This one's number, and how many there are.
    fn place(&self) -> (u64, u64);

    /// Waits for the others, and adds up the slices that all have done. Fails if another has failed.
    fn meet(&self, slices_done: u64) -> Result<u64>;

    /// Replaces each one's `tensor` with the sum of all.
    fn add_up(&self, tensor: &mut RawTensor) -> Result<()>;
}

pub(super) struct Alone;

impl Team for Alone {
    fn place(&self) -> (u64, u64) {
        (0, 1)
    }

    fn meet(&self, slices_done: u64) -> Result<u64> {
        Ok(slices_done)
    }

    fn add_up(&self, _: &mut RawTensor) -> Result<()> {
        Ok(())
    }
}

pub(super) struct Job<'a> {
    pub dataflow: &'a Dataflow,
    /// Where the inputs are, and the outputs go.
    pub home: &'a Device,
    /// Where the slices run. There is at least one.
    pub devices: &'a [Device],
    pub precision: Precision,
    /// The most scratch memory that a step may use.
    pub workspace_limit: usize,
    pub progress: Option<Callback<'a>>,
}

impl Job<'_> {
    /// Returns the result, and then the gradients.
    pub fn run(mut self, inputs: &[RawView<'_>], team: &dyn Team) -> Result<Vec<RawTensor>> {
        let Self { dataflow, home, .. } = self;
        dataflow.check(inputs, home, "the plan")?;
        let busy = self.own_slices(team).take(self.devices.len()).count();
        self.devices = &self.devices[..busy.max(1)];
        let devices = self.devices;

        let copies = devices.iter().map(|device| {
            let elsewhere = inputs.iter().filter(|_| device != home);
            elsewhere.map(|input| transfer::duplicate(input.slot(), device)).collect()
        });
        let copies: Vec<Vec<_>> = copies.collect::<Result<_>>()?;
        let shares = devices.iter().map(|device| dataflow.allocate_outputs(device, busy == 0));
        let mut shares: Vec<_> = shares.collect::<Result<_>>()?;

        let arenas = devices.iter().map(|device| dataflow.allocate_arena(device));
        let arenas: Vec<_> = arenas.collect::<Result<_>>()?;
        let capped = |device: &Device| {
            device.with_workspace_limit(device.workspace_limit().min(self.workspace_limit))
        };
        let handles: Vec<_> = devices.iter().map(capped).collect();

        let manner = Manner { precision: self.precision, adds: dataflow.accumulates };
        let workers = shares.iter_mut().enumerate().map(|(number, own)| {
            let inputs: Vec<_> = match copies[number].is_empty() {
                true => inputs.iter().map(RawView::slot).collect(),
                false => copies[number].iter().map(RawTensor::slot).collect(),
            };
            let outputs = own.iter_mut().map(RawTensor::slot_mut);
            Worker::new(
                dataflow,
                &handles[number],
                manner,
                inputs,
                outputs,
                arenas[number].as_ref(),
            )
        });
        self.work(workers.collect::<Result<_>>()?, team)?;
        drop(arenas);

        let mut outputs = self.gather(shares)?;
        outputs.iter_mut().try_for_each(|output| team.add_up(output))?;
        outputs.into_iter().map(|output| dataflow.round(output)).collect()
    }

    /// Slices are dealt in turn to the ranks, and by each to its devices, so that a given team
    /// always adds the same numbers in the same order.
    fn own_slices(&self, team: &dyn Team) -> impl Iterator<Item = u64> + use<> {
        let (rank, ranks) = team.place();
        (rank..self.dataflow.slices()).step_by(ranks as usize)
    }

    fn work(&mut self, mut workers: Vec<Worker<'_>>, team: &dyn Team) -> Result<()> {
        let Self { dataflow, devices, .. } = *self;
        let slices = dataflow.slices();
        let mut own = self.own_slices(team);
        let mut reporter = Reporter::new(dataflow, devices, self.progress.take());
        let costs: Vec<_> = dataflow.assignments().map(|assignment| assignment.cost).collect();
        // Step by step on all devices at once, so that no GPU waits for another's queue to drain.
        let run = |workers: &mut [Worker], mut steps: Range<usize>, reporter: &mut Reporter| {
            steps.try_for_each(|step| {
                workers.iter_mut().try_for_each(|worker| worker.run(step..step + 1, [ONE; 2]))?;
                reporter.after_step(costs[step])
            })
        };

        let slice = |number| dataflow.slicing.slice(&dataflow.graph, number);
        workers.iter_mut().try_for_each(|worker| worker.enter(&slice(0)))?;
        run(&mut workers, 0..dataflow.setup.len(), &mut reporter)?;
        let (mut done_here, mut done) = (0, 0);
        while done < slices {
            let mut busy = 0;
            for (worker, number) in workers.iter_mut().zip(&mut own) {
                worker.enter(&slice(number))?;
                busy += 1;
            }
            if busy > 0 {
                run(&mut workers[..busy], dataflow.setup.len()..costs.len(), &mut reporter)?;
            }
            done_here += busy as u64;
            done = team.meet(done_here)?;
            reporter.after_slices(done)?;
        }
        Ok(())
    }

    /// Adds up the devices' outputs at home.
    fn gather(&self, shares: Vec<Vec<RawTensor>>) -> Result<Vec<RawTensor>> {
        let mut totals = Vec::<RawTensor>::new();
        for (output, mut share) in shares.into_iter().flat_map(|own| own.into_iter().enumerate()) {
            if share.slot().place.device != self.home {
                share = transfer::duplicate(share.slot(), self.home)?;
            }
            let Some(total) = totals.get_mut(output) else {
                totals.push(share);
                continue;
            };
            transfer::add(share.slot(), ONE, total.slot_mut())?;
        }
        Ok(totals)
    }
}
