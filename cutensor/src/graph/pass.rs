//! One pass over a dataflow's slices, which are dealt out to devices and ranks.

use std::ops::Range;

use num_complex::Complex64;

use super::cascade::Cascade;
use super::dataflow::{MANY_SLICES, Stage};
use super::job::Job;
use super::lowering::{Ending, Manner};
use super::progress::{Callback, Reporter};
use super::range::Flag;
use super::worker::Worker;
use crate::call::{ONE, transfer};
use crate::lower::operand::{RawTensor, RawView, SlotMut};
use crate::memory::Buffer;
use crate::{Device, Result};

/// The memory of one device's worker.
struct Share {
    /// With the workspace that the memory limit leaves.
    device: Device,
    /// Of the inputs, unless they are on this device.
    copies: Vec<RawTensor>,
    cascade: Cascade,
    arena: Option<Buffer>,
}

impl Job<'_> {
    /// This rank's share of `alpha` times each output, from [`allocate_outputs`](super::Dataflow::allocate_outputs)
    /// on the home device. `flags` has one for each device, or is empty.
    pub(super) fn pass(
        self,
        alpha: Complex64,
        flags: &[Option<Flag>],
        progress: Option<&mut Callback<'_>>,
    ) -> Result<Vec<RawTensor>> {
        let Self { dataflow, devices, team, home, .. } = self;
        let devices = &devices[..self.own_slices().take(devices.len()).count().max(1)];
        let each = dataflow.slices().div_ceil(team.place().1 * devices.len() as u64);
        let shares = devices.iter().map(|device| self.allocate(device, each));
        let shares = shares.collect::<Result<Vec<_>>>()?;

        let flag = |number: usize| flags.get(number).and_then(Option::as_ref);
        let workers = shares.iter().enumerate().map(|(at, share)| self.worker(share, flag(at)));
        let reporter = Reporter::new(dataflow, devices, progress);
        self.work(workers.collect::<Result<_>>()?, &shares, alpha, reporter)?;

        let cascades: Vec<_> = shares.into_iter().map(|share| share.cascade).collect();
        let mut totals = Vec::<RawTensor>::new();
        for cascade in cascades {
            for (number, mut term) in cascade.finish(dataflow)?.into_iter().enumerate() {
                if term.slot().place.device != home {
                    term = transfer::duplicate(term.slot(), home)?;
                }
                match totals.get_mut(number) {
                    Some(total) => dataflow.add(term.slot(), total.slot_mut())?,
                    None => totals.push(term),
                }
            }
        }
        Ok(totals)
    }

    /// Slices are dealt in turn to the ranks, and by each to its devices, so that a given team
    /// always adds the same numbers in the same order.
    fn own_slices(self) -> impl Iterator<Item = u64> + use<> {
        let (rank, ranks) = self.team.place();
        (rank..self.dataflow.slices()).step_by(ranks as usize)
    }

    fn allocate(self, device: &Device, slices: u64) -> Result<Share> {
        let Self { dataflow, inputs, home, .. } = self;
        let cascade = Cascade::new(dataflow, device, slices, self.spare_bytes() / 2)?;
        let copy = |input: &RawView<'_>| transfer::duplicate(input.slot(), device);
        Ok(Share {
            device: self.within_limit(device, cascade.levels.len() > 1).into_owned(),
            copies: inputs.iter().filter(|_| device != home).map(copy).collect::<Result<_>>()?,
            cascade,
            arena: dataflow.allocate_arena(device)?,
        })
    }

    fn worker<'a>(&'a self, share: &'a Share, flag: Option<&'a Flag>) -> Result<Worker<'a>> {
        let (dataflow, Share { device, copies, cascade, arena }) = (self.dataflow, share);
        let inputs: Vec<_> = match copies.is_empty() {
            true => self.inputs.iter().map(RawView::slot).collect(),
            false => copies.iter().map(RawTensor::slot).collect(),
        };
        let outputs = cascade.levels[0].iter().zip(&dataflow.output_layouts);
        let outputs = outputs.map(|(tensor, layout)| SlotMut(tensor.slot().described_by(layout)));
        let ending = Ending { adds: dataflow.accumulates, ..Ending::default() };
        let manner = Manner { ending, guards_outputs: true, ..self.manner };
        Worker::new(
            dataflow,
            device,
            manner,
            inputs,
            outputs,
            flag,
            [self.saved_buffer(), arena.as_ref()],
        )
    }

    fn work(
        self,
        mut workers: Vec<Worker<'_>>,
        shares: &[Share],
        alpha: Complex64,
        mut reporter: Reporter<'_, '_>,
    ) -> Result<()> {
        let Self { dataflow, team, .. } = self;
        let cost = |stage: &Stage| dataflow.assignments_of(stage).iter().map(|it| it.cost).sum();
        let costs: Vec<f64> = dataflow.stages.iter().map(cost).collect();
        // Steps can be launched together if only the last of them adds to an output.
        let is_stepwise =
            workers.len() > 1 || reporter.is_heard() || dataflow.outputs().count() > 1;
        let run = |workers: &mut [Worker], mut steps: Range<usize>, reporter: &mut Reporter| {
            if !is_stepwise {
                return workers[0].run(steps, [alpha, ONE]);
            }
            // On all devices at once, so that no GPU waits for another's queue to drain.
            steps.try_for_each(|step| {
                workers.iter_mut().try_for_each(|it| it.run(step..step + 1, [alpha, ONE]))?;
                reporter.after_step(costs[step])
            })
        };

        let slice = |number| dataflow.recipe.slicing.slice(&dataflow.recipe.graph, number);
        workers.iter_mut().try_for_each(|worker| worker.enter(&slice(0)))?;
        run(&mut workers, 0..dataflow.setup_stages, &mut reporter)?;
        if self.own_slices().nth(MANY_SLICES as usize * workers.len() - 1).is_some()
            && !self.is_captured()?
        {
            workers.iter_mut().for_each(|worker| worker.record([alpha, ONE]));
        }
        let (mut own, mut rounds, mut done_here, mut done) = (self.own_slices(), 0, 0, 0);
        while done < dataflow.slices() {
            let mut busy = 0;
            for (worker, number) in workers.iter_mut().zip(&mut own) {
                worker.enter(&slice(number))?;
                busy += 1;
            }
            if busy > 0 {
                run(&mut workers[..busy], dataflow.setup_stages..costs.len(), &mut reporter)?;
            }
            (rounds, done_here) = (rounds + 1, done_here + busy as u64);
            shares[..busy].iter().try_for_each(|share| share.cascade.carry(dataflow, rounds))?;
            done = team.meet(done_here)?;
            reporter.after_slices(done)?;
        }
        Ok(())
    }
}
