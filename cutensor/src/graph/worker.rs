//! Running a dataflow on one device.

use std::ops::Range;
use std::sync::Arc;

use num_complex::Complex64;

use super::dataflow::{Dataflow, Home, Recipe, Stage};
use super::hypergraph::Edge;
use super::interrupt::Interrupt;
use super::lowering::{Manner, by_edge};
use super::range::Flag;
use super::slicing::Slice;
use crate::lower::operand::{Slot, SlotMut};
use crate::memory::{Address, Buffer};
use crate::runtime::{Executable, Place, Replay, Run, record_for_replay};
use crate::{Device, Result};

/// A CUDA graph of fewer stages saves less time than it takes to launch.
const FEWEST_RECORDED_STAGES: usize = 3;

/// A dataflow with memory behind each of its values, at one of its slices.
pub(super) struct Worker<'a> {
    dataflow: &'a Dataflow,
    device: &'a Device,
    manner: Manner,
    flag: Option<&'a Flag>,
    /// The inputs, the outputs, an addend and a GPU's flag, whole.
    externals: Vec<Slot<'a>>,
    /// The program's operands, in the present slice.
    places: Vec<Place<'a>>,
    /// Each operand's pointer alignment, guaranteed for all slices.
    alignments: Vec<usize>,
    cuts: Vec<Cut>,
    /// For slices of the present one's shape.
    compiled: Option<(ShortBlocks, Arc<Executable>)>,
    /// Some stages of a slice without short blocks, as a CUDA graph.
    recorded: Option<(Range<usize>, Replay)>,
}

/// The sliced edges whose block is short in a slice, each with its length.
type ShortBlocks = Vec<(Edge, usize)>;

/// An external's axis along a sliced edge.
struct Cut {
    operand: usize,
    /// The edge's position in a [`Slice`].
    position: usize,
    /// In bytes.
    stride: isize,
}

impl<'a> Worker<'a> {
    /// `inputs` and `outputs` have the shapes and types that the dataflow gives them, and data on
    /// `device`. So have any `saved` intermediates and its [`arena`](Dataflow::allocate_arena), which
    /// nothing else uses.
    pub fn new(
        dataflow: &'a Dataflow,
        device: &'a Device,
        manner: Manner,
        inputs: impl IntoIterator<Item = Slot<'a>>,
        outputs: impl IntoIterator<Item = SlotMut<'a>>,
        flag: Option<&'a Flag>,
        [saved, arena]: [Option<&'a Buffer>; 2],
    ) -> Result<Self> {
        let written = outputs.into_iter().map(|it| it.0).chain(flag.and_then(Flag::slot));
        let externals: Vec<_> = inputs.into_iter().chain(written).collect();
        assert!(saved.map_or(0, Buffer::bytes) >= dataflow.saved_bytes);
        let buffers = saved.filter(|_| dataflow.saved_bytes > 0).into_iter().chain(arena);
        let buffers = buffers.map(|buffer| Place::start_of(buffer, device));
        let places: Vec<_> = externals.iter().map(|slot| slot.place).chain(buffers).collect();
        // The buffers are whole allocations, also for a worker that only plans and has none.
        let addresses = externals.iter().map(|slot| slot.place.address).chain([Address::NULL; 2]);
        let mut alignments: Vec<_> = addresses.map(|it| device.alignment_class(it)).collect();

        let mut cuts = Vec::new();
        let Recipe { graph, slicing, .. } = &dataflow.recipe;
        for (position, (edge, _)) in slicing.pieces(graph).enumerate() {
            let terms = (0..dataflow.input_count()).map(|input| dataflow.input(input));
            for (operand, term) in terms.chain(dataflow.outputs()).enumerate() {
                let Some(axis) = term.edges.iter().position(|&own| own == edge) else { continue };
                let slot = &externals[operand];
                let stride = by_edge(slot, term)?.strides()[axis] * slot.element.size() as isize;
                let step = stride * slicing.blocks[edge] as isize;
                alignments[operand] = device
                    .alignment_class(Address::NULL.offset(step | alignments[operand] as isize));
                cuts.push(Cut { operand, position, stride });
            }
        }
        Ok(Self {
            dataflow,
            device,
            manner,
            flag,
            externals,
            places,
            alignments,
            cuts,
            compiled: None,
            recorded: None,
        })
    }

    /// Moves on to `slice`, and plans for its shape if need be.
    pub fn enter(&mut self, slice: &Slice) -> Result<()> {
        let (has_flag, options) = (self.has_flag_in_memory(), self.manner.options);
        let Self { dataflow, device, externals, places, .. } = self;
        for &Cut { operand, .. } in &self.cuts {
            places[operand] = externals[operand].place;
        }
        for &Cut { operand, position, stride } in &self.cuts {
            places[operand] = places[operand].offset(slice[position].1.start as isize * stride);
        }

        let blocks = &dataflow.recipe.slicing.blocks;
        let short = slice.iter().map(|(edge, indices)| (*edge, indices.len()));
        let short: Vec<_> = short.filter(|&(edge, length)| length < blocks[edge]).collect();
        if self.compiled.as_ref().is_some_and(|(known, _)| *known == short) {
            return Ok(());
        }
        let layouts: Vec<_> =
            externals.iter().map(|it| (it.descriptor.strides(), it.conjugate)).collect();
        let writing = (self.manner.precision, self.manner.ending, self.manner.guards_outputs);
        let key = ("network", dataflow.number, &short, writing, layouts, &self.alignments);
        let executable = device.executable(key, options, || {
            let mut extents = blocks.clone();
            short.iter().for_each(|&(edge, length)| extents[edge] = length);
            let program = dataflow.lower(externals, has_flag, &extents, self.manner)?;
            device.compile(program, &self.alignments, options)
        })?;
        self.compiled = Some((short, executable));
        Ok(())
    }

    /// Records as a CUDA graph the longest run of a slice's stages whose addresses never change, if the
    /// device can. The present slice has no short block, and all later runs have these scalars.
    pub fn record(&mut self, [alpha, beta]: [Complex64; 2]) {
        let Self { dataflow, device, .. } = *self;
        let is_cut = |&value: &usize| match dataflow.values[value].home {
            Home::Input(input) => self.cuts.iter().any(|cut| cut.operand == input),
            Home::Output(output) => {
                self.cuts.iter().any(|cut| cut.operand == dataflow.input_count() + output)
            }
            Home::Arena(_) | Home::Saved(_) => false,
        };
        let moves = |stage: &Stage| {
            dataflow
                .assignments_of(stage)
                .iter()
                .any(|it| it.inputs.iter().chain([&it.target]).any(is_cut))
        };
        let numbers: Vec<_> = (dataflow.setup_stages..dataflow.stages.len()).collect();
        let runs = numbers.split(|&number| moves(&dataflow.stages[number]));
        let longest = runs.max_by_key(|run| run.len()).unwrap_or_default();
        // The graph has a workspace of its own.
        let workspace_bytes = self.compiled.as_ref().map_or(0, |(_, it)| it.workspace_bytes());
        if longest.len() >= FEWEST_RECORDED_STAGES
            && workspace_bytes <= device.workspace_limit() / 2
        {
            let stages = longest[0]..longest[0] + longest.len();
            let replay = record_for_replay(device, || {
                self.launch(stages.clone(), [alpha, beta, Complex64::ZERO])
            });
            self.recorded = replay.map(|replay| (stages, replay));
        }
    }

    /// Runs some `stages` for the present slice, with alpha and beta for the outputs. Those before them
    /// have run, and only the last of them may add to an output.
    pub fn run(&mut self, stages: Range<usize>, [alpha, beta]: [Complex64; 2]) -> Result<()> {
        let (scalars, interrupt) = ([alpha, beta, Complex64::ZERO], Interrupt::current());
        if interrupt.is_none() && self.recorded.is_none() {
            return self.launch(stages, scalars);
        }
        let is_whole = self.compiled.as_ref().is_some_and(|(short, _)| short.is_empty());
        for stage in stages.start..stages.end.min(self.dataflow.stages.len()) {
            interrupt.as_ref().map_or(Ok(()), |interrupt| interrupt.check())?;
            match self.recorded.as_mut().filter(|(covered, _)| is_whole && covered.contains(&stage))
            {
                Some((covered, replay)) if covered.start == stage => replay()?,
                Some(_) => {}
                None => self.launch(stage..stage + 1, scalars)?,
            }
        }
        Ok(())
    }

    /// As [`run`](Self::run), but with three scalars, and no interrupt stops it.
    pub fn launch(&self, stages: Range<usize>, scalars: [Complex64; 3]) -> Result<()> {
        let (_, executable) = self.compiled.as_ref().expect("a worker enters a slice first");
        let start = |number| self.dataflow.instructions_before(number, self.has_flag_in_memory());
        let instructions = start(stages.start)..start(stages.end);
        let name = |number: usize| self.dataflow.name(number);
        let run = Run { operands: &self.places, scalars, name: &name };
        // SAFETY: it was compiled on this device for these layouts and alignments. Each place is the
        // start of a block of the extents that it was lowered for. The outputs and the arena are
        // this worker's alone, and the program has no scratch memory.
        let launch = || unsafe { executable.run(self.device, instructions, run) };
        match self.flag {
            Some(flag) => flag.watch(launch),
            None => launch(),
        }
    }

    fn has_flag_in_memory(&self) -> bool {
        matches!(self.flag, Some(Flag::Device(_)))
    }
}
