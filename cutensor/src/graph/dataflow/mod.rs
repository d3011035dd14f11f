//! An order and a slicing, compiled to assignments on values whose places are fixed.

mod arena;
mod builder;
mod chain;
mod cost;
mod layout;
mod memory;
mod recipe;
mod stages;

use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};

use smallvec::SmallVec;

use super::blocks::Product;
use super::hypergraph::{Edges, Hypergraph, Term};
use super::order::Tree;
use super::range::Range;
use super::slicer;
use crate::runtime::{Cache, Cached};
use crate::vocabulary::problem::ElementType;
use crate::{Result, TensorDescriptor};
use builder::Builder;
use chain::Map;
pub(super) use chain::TERMS_PER_STEP;
pub(crate) use recipe::{Recipe, Steps};
use stages::Checks;
pub(super) use stages::Stage;

/// The most that sharing launches may add to the memory of a run.
const SHARING_BYTES: usize = 64 << 20;
/// From this many slices on, a GPU replays them as a CUDA graph.
pub(super) const MANY_SLICES: u64 = 16;

/// Where a value's elements are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Home {
    /// One of the operands, or after them the cotangent.
    Input(usize),
    /// The result, or after it one of the gradients.
    Output(usize),
    /// In the arena, row-major, from this byte on. No value that is alive at the same time overlaps it.
    Arena(usize),
    /// Likewise among the [saved](Recipe::saves_intermediates) intermediates, where no other overlaps it.
    Saved(usize),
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

impl Value {
    pub fn is_output(&self) -> bool {
        matches!(self.home, Home::Output(_))
    }
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Contract,
    /// Contracts two block-sparse tensors, whose values are the vectors of their stored elements.
    Blocks(Arc<Product>),
    /// Sums over the edges that the target lacks.
    Sum,
    /// Permutes, converts and broadcasts.
    Copy,
    Map(Box<Map>),
}

impl Action {
    /// The instructions that it becomes in extended range, or in another with a check.
    fn instructions(&self, range: Range) -> usize {
        match (self, range) {
            (Self::Copy | Self::Map(_), _) | (_, Range::Extended) => 1,
            _ => 2,
        }
    }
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
    /// That cost for each element of the target.
    pub terms: f64,
}

impl Assignment {
    /// Whether it computes an intermediate, which may then leave its range. A copy cannot.
    fn makes_intermediate(&self, values: &[Value]) -> bool {
        !matches!(self.action, Action::Copy) && !values[self.target].is_output()
    }
}

#[derive(Debug)]
pub(crate) struct Dataflow {
    /// It is unique in the process, so a cache's key needs nothing else of the dataflow.
    pub(super) number: u64,
    pub recipe: Recipe,
    pub(super) range: Range,
    /// The type of the intermediates, and of the outputs until they are complete.
    pub(super) working: ElementType,
    /// Whether the outputs start as zeros and are added to. If not, the last assignment is the only
    /// one that writes one.
    pub(super) accumulates: bool,
    pub(super) values: Vec<Value>,
    /// What no slice changes, to run once.
    pub(super) setup: Vec<Assignment>,
    pub(super) per_slice: Vec<Assignment>,
    /// The units in which the assignments run.
    pub(super) stages: Vec<Stage>,
    /// How many of those are the set-up's.
    pub(super) setup_stages: usize,
    /// It saturates.
    pub(super) arena_bytes: usize,
    /// What the saved intermediates take. It saturates.
    pub(super) saved_bytes: usize,
    /// Where the numbers lie in each tensor from [`allocate_outputs`](Self::allocate_outputs).
    pub(super) output_layouts: Vec<TensorDescriptor>,
    /// The first instruction of each stage and the end, with checks or in extended range.
    pub(super) starts: Vec<usize>,
    /// Whether an intermediate can leave its range, and is to be kept within it.
    pub(super) is_guarded: bool,
    /// The same work in [`Range::Double`] and in [`Range::Extended`].
    wider: [OnceLock<Box<Self>>; 2],
    /// The same work with small steps that share launches, if any can.
    shared: OnceLock<Option<Box<Self>>>,
}

impl Dataflow {
    /// With a stage for each assignment.
    pub fn new(recipe: Recipe, range: Range) -> Result<Self> {
        Self::build(recipe, range, false)
    }

    fn build(recipe: Recipe, range: Range, shares_launches: bool) -> Result<Self> {
        let Recipe { graph, order, slicing, element, differentiated, .. } = &recipe;
        let tree = Tree::new(graph, &slicing.blocks, order)?;
        let accumulates =
            graph.vanishes || slicing.count(graph) != Some(1) || !differentiated.is_empty();
        let sums_first = |leaf: usize| tree.nodes[leaf].legs.len() < graph.inputs[leaf].edges.len();
        let needs_no_wider_type = match recipe.steps {
            Steps::Dense => {
                !accumulates && (tree.leaves == 1 || tree.leaves == 2 && !(0..2).any(sums_first))
            }
            Steps::Blocks(_) => false,
            Steps::Chain(..) => true,
        };
        let working = match range {
            Range::Native if needs_no_wider_type => *element,
            Range::Native | Range::Extended => element.accumulator(),
            Range::Double => element.widened_for(ElementType::F64),
        };

        let mut builder = Builder::new(&recipe, range, working);
        builder.is_for_gpus = shares_launches;
        if !graph.vanishes {
            builder.evaluate(&tree);
        }
        match slicing.count(graph).filter(|_| shares_launches) {
            // Without a set-up, the last step can share a launch with those before it.
            Some(1) => builder.values.iter_mut().for_each(|value| value.varies = true),
            Some(MANY_SLICES..) => builder.gather_slices(),
            _ => {}
        }
        let Builder { mut values, assignments, sides, saved_bytes, .. } = builder;
        let is_guarded = recipe.rescale
            && (saved_bytes > 0 || assignments.iter().any(|it| it.makes_intermediate(&values)));
        let (mut per_slice, mut setup): (Vec<_>, Vec<_>) =
            assignments.into_iter().partition(|assignment| values[assignment.target].varies);
        let checks = match accumulates {
            _ if !is_guarded || range == Range::Extended => Checks::None,
            true => Checks::All,
            false => Checks::Intermediates,
        };
        let in_stages = |assignments: &mut Vec<Assignment>, first: usize| match shares_launches {
            true => stages::share_launches(assignments, first, &values, checks),
            false => (first..first + assignments.len()).map(Stage::alone).collect(),
        };
        let mut stages = in_stages(&mut setup, 0);
        let setup_stages = stages.len();
        stages.extend(in_stages(&mut per_slice, setup.len()));

        let all: Vec<_> = setup.iter().chain(&per_slice).collect();
        let schedule = arena::Schedule {
            assignments: &all,
            setup: setup.len(),
            stages: &stages,
            shares_launches,
        };
        let arena_bytes = arena::place(&mut values, &sides, schedule);
        let mut starts = vec![0];
        for Stage { assignments, sequences } in &stages {
            let alone = || all[assignments.start].action.instructions(range);
            starts.push(starts[starts.len() - 1] + if sequences.is_empty() { alone() } else { 1 });
        }
        let outputs =
            [&graph.output].into_iter().chain(differentiated.iter().map(|&it| &graph.inputs[it]));
        let output_layouts = outputs.map(|term| range.spread(term.descriptor.clone()));
        static MADE: AtomicU64 = AtomicU64::new(0);
        Ok(Self {
            number: MADE.fetch_add(1, Relaxed),
            output_layouts: output_layouts.collect::<Result<_>>()?,
            recipe,
            range,
            working,
            accumulates,
            values,
            setup,
            per_slice,
            stages,
            setup_stages,
            arena_bytes,
            saved_bytes,
            starts,
            is_guarded,
            wider: Default::default(),
            shared: OnceLock::new(),
        })
    }

    /// The dataflow that is cached for `key`, or else that of `recipe`. The key starts with a tag of its
    /// own, and covers all that the recipe depends on.
    pub(super) fn cached(key: impl Hash, recipe: &dyn Fn() -> Result<Recipe>) -> Result<Arc<Self>> {
        /// A dataflow holds no kernel, so it serves all strides and all devices.
        static DATAFLOWS: LazyLock<Cache<Dataflow>> = LazyLock::new(Cache::new);

        DATAFLOWS.get_or_make(key, || Self::new(recipe()?, Range::Native))
    }

    /// The same work in `range`, with more slices if those keep it within the plan's `limit` cheaply.
    pub(super) fn in_range(&self, range: Range, limit: usize) -> Result<&Self> {
        if range == self.range {
            return Ok(self);
        }
        let wider = &self.wider[usize::from(range == Range::Extended)];
        if let Some(made) = wider.get() {
            return Ok(made);
        }
        let made = slicer::refit(Self::new(self.recipe.clone(), range)?, limit)?;
        Ok(wider.get_or_init(|| Box::new(made)))
    }

    /// The same work with small steps that share launches. `None` if none can, or if too many of their
    /// results would be alive at once.
    pub(super) fn with_shared_launches(&self) -> Result<Option<&Self>> {
        if let Some(made) = self.shared.get() {
            return Ok(made.as_deref());
        }
        let made = Self::build(self.recipe.clone(), self.range, true)?;
        let is_useful = (made.stages.len() < self.stages.len()
            || made.stages.iter().any(|stage| !stage.sequences.is_empty()))
            && made.arena_bytes <= self.arena_bytes.saturating_add(SHARING_BYTES);
        Ok(self.shared.get_or_init(|| is_useful.then(|| Box::new(made))).as_deref())
    }

    /// The range to try if a number leaves this one.
    pub(super) fn next_range(&self) -> Range {
        if self.working.is_double() { Range::Extended } else { Range::Double }
    }

    /// The operands, and the cotangent if there are gradients.
    pub(super) fn input_count(&self) -> usize {
        self.recipe.graph.inputs.len() + usize::from(!self.recipe.differentiated.is_empty())
    }

    /// What messages call an input, or after those an output.
    pub(super) fn name(&self, number: usize) -> String {
        match number {
            _ if number < self.recipe.graph.inputs.len() => format!("operand {number}"),
            _ if number < self.input_count() => "the cotangent".to_owned(),
            _ => "the output".to_owned(),
        }
    }

    /// All the assignments, in the order in which they first run.
    pub(super) fn assignments(&self) -> impl Iterator<Item = &Assignment> {
        self.setup.iter().chain(&self.per_slice)
    }

    /// Those of one stage, in order.
    pub(super) fn assignments_of(&self, stage: &Stage) -> &[Assignment] {
        let std::ops::Range { start, end } = stage.assignments;
        match start.checked_sub(self.setup.len()) {
            Some(first) => &self.per_slice[first..][..end - start],
            None => &self.setup[start..end],
        }
    }

    /// The term whose shape an input has.
    pub(super) fn input(&self, input: usize) -> &Term {
        self.recipe.graph.inputs.get(input).unwrap_or(&self.recipe.graph.output)
    }

    /// The term whose shape an output has.
    pub(super) fn output(&self, output: usize) -> &Term {
        let gradient = output.checked_sub(1).map(|gradient| self.recipe.differentiated[gradient]);
        gradient.map_or(&self.recipe.graph.output, |operand| self.input(operand))
    }

    pub(super) fn outputs(&self) -> impl Iterator<Item = &Term> {
        (0..self.output_layouts.len()).map(|output| self.output(output))
    }

    /// It saturates, but no plan has that many.
    pub fn slices(&self) -> u64 {
        self.recipe.slicing.count(&self.recipe.graph).unwrap_or(u64::MAX)
    }
}

impl Cached for Dataflow {
    fn heap_bytes(&self) -> usize {
        let Hypergraph { inputs, modes, .. } = &*self.recipe.graph;
        let edges = modes.len() * (size_of::<crate::Mode>() + 2 * size_of::<usize>());
        let lists = inputs.capacity() * size_of::<Term>()
            + self.values.capacity() * size_of::<Value>()
            + self.stages.capacity() * size_of::<Stage>()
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
        let blocks: usize = self.recipe.products().iter().map(|it| it.0.heap_bytes()).sum();
        let bytes = lists + size_of_val(&*self.recipe.order.pairs) + spilled * size_of::<usize>();
        // A guarded dataflow may come to hold its two wider forms, or on a GPU one and its shared form.
        size_of::<Hypergraph>() + edges + blocks + bytes * if self.is_guarded { 3 } else { 1 }
    }
}
