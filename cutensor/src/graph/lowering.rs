//! A dataflow as a program, for operands of given strides.

use std::ops::Bound;

use smallvec::SmallVec;

use super::dataflow::{Dataflow, Home, Recipe, Value};
use super::hypergraph::Term;
use super::instructions::Lowering;
use super::range::Range;
use crate::engine::Work;
use crate::lower::Part;
use crate::lower::operand::Slot;
use crate::vocabulary::options::Options;
use crate::vocabulary::problem::ElementType;
use crate::vocabulary::program::{Memory, Program};
use crate::{Device, Engine, Mode, Precision, Result, TensorDescriptor, Unary};

/// How the assignments compute and write.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Manner {
    /// For each contraction whose factors it applies to.
    pub precision: Precision,
    pub options: Options,
    pub ending: Ending,
    /// Whether outputs are treated as intermediates are: their steps are checked, and in extended
    /// range they are stored with exponents.
    pub guards_outputs: bool,
}

/// What the step that writes an output does with its value, and with the scalars of the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Ending {
    /// Whether the output is `alpha * value + beta * output`, and not just `alpha * value`.
    pub adds: bool,
    /// Whether beta scales an addend instead, which has the output's shape.
    pub has_addend: bool,
    /// Applied last.
    pub activation: Unary,
}

impl Ending {
    /// Whether only a contraction or a sequence can do it.
    pub fn needs_epilogue(self) -> bool {
        self.has_addend || self.activation != Unary::Identity
    }
}

impl Manner {
    /// Whether the caller has asked for no engine or tuning that a GPU's extended kernel would ignore.
    pub fn is_default_for(self, device: &Device) -> bool {
        let engine = self.options.engine.or(device.pinned_for(Work::Problems));
        Options { engine: None, ..self.options } == Options::default()
            && engine.is_none_or(|engine| engine == Engine::Cutlass)
    }
}

impl Dataflow {
    /// The instructions for a slice that starts at index 0 and has the `extents`.
    ///
    /// Its operands are the `externals`, any saved intermediates, and last the arena. The externals are
    /// the inputs, the outputs, the ending's addend, and a GPU's flag if it `has_flag`. Plain steps raise that, and extended ones heed it.
    pub(super) fn lower(
        &self,
        externals: &[Slot<'_>],
        has_flag: bool,
        extents: &[usize],
        manner: Manner,
    ) -> Result<Program> {
        let part = |value: &Value| self.part(value, externals, extents);
        let parts = self.values.iter().map(part).collect::<Result<Vec<_>>>()?;
        let scalar = TensorDescriptor::row_major("", [])?;
        let flag = || Part::new(Memory::Operand(externals.len() - 1), ElementType::F32, &scalar);
        let flag = has_flag.then(flag).transpose()?;
        let addend = || {
            let operand = self.input_count() + self.output_layouts.len();
            self.external(operand, self.output(0), externals, extents)
        };
        let addend = manner.ending.has_addend.then(addend).transpose()?;

        let lowering = Lowering { dataflow: self, manner, parts, addend, flag };
        let mut program = Program::default();
        for (number, stage) in self.stages.iter().enumerate() {
            debug_assert_eq!(
                program.instructions.len(),
                self.instructions_before(number, has_flag)
            );
            lowering.push_stage(&mut program, stage)?;
        }
        Ok(program)
    }

    /// Where the instructions of the stage of this `number` start. Past the last stage it
    /// is at least their count.
    pub(super) fn instructions_before(&self, number: usize, has_flag: bool) -> usize {
        let number = number.min(self.starts.len() - 1);
        if has_flag || self.range == Range::Extended { self.starts[number] } else { number }
    }

    /// `value` with edges for modes.
    fn part(&self, value: &Value, externals: &[Slot<'_>], extents: &[usize]) -> Result<Part> {
        let (operand, term) = match value.home {
            Home::Input(input) => (input, self.input(input)),
            Home::Output(output) => (self.input_count() + output, self.output(output)),
            Home::Arena(offset) => {
                debug_assert!(offset + value.bytes <= self.arena_bytes);
                let arena = externals.len() + usize::from(self.saved_bytes > 0);
                return self.intermediate(value, arena, offset, extents);
            }
            Home::Saved(offset) => {
                debug_assert!(offset + value.bytes <= self.saved_bytes);
                let mut part = self.intermediate(value, externals.len(), offset, extents)?;
                // A pullback is given the conjugates of the operands that these were made of.
                part.view.conjugate = !self.recipe.has_result && value.element.is_complex();
                return Ok(part);
            }
        };
        self.external(operand, term, externals, extents)
    }

    /// One slice of the external of this number, which has the shape of `term`.
    fn external(
        &self,
        operand: usize,
        term: &Term,
        externals: &[Slot<'_>],
        extents: &[usize],
    ) -> Result<Part> {
        let (slot, Recipe { graph, slicing, .. }) = (&externals[operand], &self.recipe);
        let mut part = Part::new(Memory::Operand(operand), slot.element, &by_edge(slot, term)?)?;
        part.view.conjugate = slot.conjugate;
        for &edge in term.edges.iter().filter(|&&edge| slicing.cuts(graph, edge)) {
            part.view = match slicing.blocks[edge] {
                1 => part.view.index(edge.into(), 0)?,
                _ => part
                    .view
                    .slice(edge.into(), (Bound::Unbounded, Bound::Excluded(extents[edge])))?,
            };
        }
        Ok(part)
    }

    /// An intermediate is laid out for whole blocks, and a short slice leaves their ends unused.
    fn intermediate(
        &self,
        value: &Value,
        operand: usize,
        offset: usize,
        extents: &[usize],
    ) -> Result<Part> {
        let blocks = &self.recipe.slicing.blocks;
        let shape: SmallVec<[_; 8]> = value.edges.iter().map(|&edge| blocks[edge]).collect();
        let layout =
            self.range.spread(TensorDescriptor::row_major(value.edges.as_slice(), shape)?)?;
        let mut part = Part::new(Memory::Operand(operand), value.element, &layout)?;
        part.view.place = part.view.place.offset(offset as isize);
        let mut short = value.edges.iter().filter(|&&edge| extents[edge] < blocks[edge]);
        short.try_fold(part, |part, &edge| part.slice(Mode::from(edge), 0, extents[edge] as isize))
    }
}

/// The layout of `slot` with one axis for each edge of `term`: diagonals are taken, and unit axes
/// dropped.
pub(super) fn by_edge(slot: &Slot<'_>, term: &Term) -> Result<TensorDescriptor> {
    let (mut extents, mut strides) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 8]>::new());
    for &edge in &term.edges {
        let axes = || (0..term.axes.len()).filter(|&axis| term.axes[axis] == Some(edge));
        extents.extend(axes().map(|axis| slot.descriptor.extents()[axis]).min());
        strides.push(axes().map(|axis| slot.descriptor.strides()[axis]).sum());
    }
    TensorDescriptor::strided(term.edges.as_slice(), extents, strides)
}
