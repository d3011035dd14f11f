//! An order and a slicing, compiled to assignments on values whose places are fixed.

mod arena;
mod builder;
mod layout;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;

use super::graph::{Edges, Graph, Term};
use super::order::{Order, Tree};
use super::slicing::Slicing;
use crate::Result;
use crate::problem::ElementType;
use crate::runtime::Cached;
use builder::Builder;

/// Enough for the CPU to take its largest blocks on a few threads.
const SCRATCH_BYTES: usize = 12 << 20;

/// Where a value's elements are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Home {
    /// One of the operands, or after them the cotangent.
    Input(usize),
    /// The result, or after it one of the gradients.
    Output(usize),
    /// In the arena, row-major, from this byte on. No value that is alive at the same time overlaps it.
    Arena(usize),
}

/// A tensor, as one slice sees it.
#[derive(Clone, Debug)]
pub(super) struct Value {
    /// Slowest first, without those of which a slice has a single index.
    pub edges: Edges,
    pub element: ElementType,
    pub home: Home,
    /// Whether it differs from slice to slice.
    pub varies: bool,
    /// What it takes of the arena. It saturates.
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Contract,
    /// Sums over the edges that the target lacks.
    Sum,
    /// Permutes, converts and broadcasts.
    Copy,
}

/// An operation on values, which are given by number.
#[derive(Clone, Debug)]
pub(super) struct Assignment {
    pub action: Action,
    pub inputs: SmallVec<[usize; 2]>,
    pub target: usize,
    /// All that it runs over, sorted.
    pub edges: Edges,
    /// The product of their extents in a slice.
    pub cost: f64,
}

#[derive(Debug)]
pub(crate) struct Dataflow {
    /// No other has the same, so it stands for all the rest in a cache's key.
    pub(super) number: u64,
    pub(super) graph: Arc<Graph>,
    pub(super) slicing: Slicing,
    /// The operands whose gradients are computed.
    pub(super) differentiated: Vec<usize>,
    /// The type of the operands and of the results.
    pub(super) element: ElementType,
    /// The type of the intermediates, and of the outputs until they are complete.
    pub(super) working: ElementType,
    /// Whether the outputs start as zeros and are added to. If not, the last assignment is the only
    /// one that writes one.
    pub(super) accumulates: bool,
    pub(super) values: Vec<Value>,
    /// What no slice changes, to run once.
    pub(super) setup: Vec<Assignment>,
    pub(super) per_slice: Vec<Assignment>,
    /// It saturates.
    pub(super) arena_bytes: usize,
}

impl Dataflow {
    pub fn new(
        graph: &Arc<Graph>,
        order: &Order,
        slicing: &Slicing,
        element: ElementType,
        differentiated: &[usize],
    ) -> Result<Self> {
        let tree = Tree::new(graph, &slicing.blocks, order)?;
        let accumulates =
            graph.vanishes || slicing.count(graph) != Some(1) || !differentiated.is_empty();
        let sums_first = |leaf: usize| tree.nodes[leaf].legs.len() < graph.inputs[leaf].edges.len();
        let is_one_step = tree.leaves == 1 || (tree.leaves == 2 && !(0..2).any(sums_first));
        let working = if is_one_step && !accumulates { element } else { element.accumulator() };

        let mut builder = Builder::new(graph, slicing, element, working);
        if !graph.vanishes {
            builder.evaluate(&tree, differentiated);
        }
        let Builder { mut values, assignments, sides, .. } = builder;
        let (per_slice, setup): (Vec<_>, Vec<_>) =
            assignments.into_iter().partition(|assignment| values[assignment.target].varies);
        let arena_bytes = arena::place(&mut values, &sides, &setup, &per_slice);
        static MADE: AtomicU64 = AtomicU64::new(0);
        Ok(Self {
            number: MADE.fetch_add(1, Relaxed),
            graph: graph.clone(),
            slicing: slicing.clone(),
            differentiated: differentiated.to_vec(),
            element,
            working,
            accumulates,
            values,
            setup,
            per_slice,
            arena_bytes,
        })
    }

    /// The operands, and the cotangent if there are gradients.
    pub(super) fn input_count(&self) -> usize {
        self.graph.inputs.len() + usize::from(!self.differentiated.is_empty())
    }

    /// What messages call an input, or after those an output.
    pub(super) fn name(&self, number: usize) -> String {
        match number {
            _ if number < self.graph.inputs.len() => format!("operand {number}"),
            _ if number < self.input_count() => "the cotangent".to_owned(),
            _ => "the output".to_owned(),
        }
    }

    /// All of them, in the order in which they first run.
    pub(super) fn assignments(&self) -> impl Iterator<Item = &Assignment> {
        self.setup.iter().chain(&self.per_slice)
    }

    /// The term whose shape an input has.
    pub(super) fn input(&self, input: usize) -> &Term {
        self.graph.inputs.get(input).unwrap_or(&self.graph.output)
    }

    /// The term whose shape an output has.
    pub(super) fn output(&self, output: usize) -> &Term {
        let gradient = output.checked_sub(1);
        gradient.map_or(&self.graph.output, |gradient| self.input(self.differentiated[gradient]))
    }

    pub(super) fn outputs(&self) -> impl Iterator<Item = &Term> {
        (0..=self.differentiated.len()).map(|output| self.output(output))
    }

    /// It saturates, but no plan has that many.
    pub(super) fn slices(&self) -> u64 {
        self.slicing.count(&self.graph).unwrap_or(u64::MAX)
    }

    /// The multiply-adds of a whole run. Copies are free.
    pub(super) fn cost(&self) -> f64 {
        let counted = |assignment: &&Assignment| assignment.action != Action::Copy;
        // An assignment that runs over a sliced edge covers it once, even if its last block is short.
        let in_all_slices = |assignment: &Assignment| {
            let repeats = self.slicing.pieces(&self.graph).map(|(edge, pieces)| {
                match assignment.edges.contains(&edge) {
                    true => self.graph.extents[edge] as f64 / self.slicing.blocks[edge] as f64,
                    false => pieces as f64,
                }
            });
            assignment.cost * repeats.product::<f64>()
        };
        let once = self.setup.iter().filter(counted).map(|assignment| assignment.cost);
        once.chain(self.per_slice.iter().filter(counted).map(in_all_slices)).fold(0.0, |a, b| a + b)
    }

    /// The tensors, and room for the engines' scratch memory. It saturates.
    ///
    /// Every engine keeps within what it is given, the CPU by taking smaller blocks and fewer threads.
    /// The room does not depend on the number of threads, or a plan would.
    pub(super) fn peak_bytes(&self) -> usize {
        let tensors = self.tensor_bytes();
        tensors.saturating_add(tensors.saturating_mul(2).min(SCRATCH_BYTES + tensors / 16))
    }

    /// The most that the intermediates and outputs take at once. It saturates.
    pub(super) fn tensor_bytes(&self) -> usize {
        let outputs = |element: ElementType| {
            let sizes = self.outputs().map(|term| term.descriptor.len());
            sizes.fold(0, usize::saturating_add).saturating_mul(element.size())
        };
        // The outputs are rounded after the arena is freed.
        let rounded = if self.working == self.element { 0 } else { outputs(self.element) };
        outputs(self.working).saturating_add(self.arena_bytes.max(rounded))
    }
}

impl Cached for Dataflow {
    fn heap_bytes(&self) -> usize {
        let Graph { inputs, modes, .. } = &*self.graph;
        let edges = modes.len() * (size_of::<crate::Mode>() + 2 * size_of::<usize>());
        let lists = inputs.capacity() * size_of::<Term>()
            + self.values.capacity() * size_of::<Value>()
            + (self.setup.capacity() + self.per_slice.capacity()) * size_of::<Assignment>();
        // Long lists of edges have moved to the heap, and a term has five of them.
        let own =
            self.values.iter().map(|it| &it.edges).chain(self.assignments().map(|it| &it.edges));
        let spilled = own.filter(|edges| edges.spilled()).map(Edges::capacity).sum::<usize>()
            + inputs
                .iter()
                .map(|term| 8 * term.axes.len())
                .filter(|&words| words > 32)
                .sum::<usize>();
        size_of::<Graph>() + edges + lists + spilled * size_of::<usize>()
    }
}
