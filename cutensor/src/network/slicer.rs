//! Choosing what to slice.

use std::time::Instant;

use fastrand::Rng;

use super::dataflow::Dataflow;
use super::graph::{Edge, Graph};
use super::order::{self, Budget};
use super::{Order, Slicing};
use crate::memory::ALIGNMENT;
use crate::{Error, Result};

/// What adapting the order to one more cut may take of the search's budget.
const SHARE_OF_A_CUT: f64 = 1.0 / 16.0;

/// What a cut is charged even if it repeats no work, since it doubles the number of launches.
const LEAST_PENALTY: f64 = 0.01;

/// How often cuts are exchanged for others, once the limit is met.
const EXCHANGES: usize = 16;

/// What adapting the order draws on.
struct Effort {
    budget: Budget,
    start: Instant,
    random: Rng,
}

impl Effort {
    /// Only time runs out. Each adaptation gets its share of the moves, however many there are.
    fn is_spent(&self) -> bool {
        self.budget.is_spent_since(self.start)
    }
}

pub(super) struct Slicer<'a> {
    graph: &'a Graph,
    compile: &'a dyn Fn(&Order, &Slicing) -> Result<Dataflow>,
    order: Order,
    dataflow: Dataflow,
}

impl<'a> Slicer<'a> {
    pub fn new(
        graph: &'a Graph,
        compile: &'a dyn Fn(&Order, &Slicing) -> Result<Dataflow>,
        order: Order,
    ) -> Result<Self> {
        let dataflow = compile(&order, &Slicing::none(graph))?;
        Ok(Self { graph, compile, order, dataflow })
    }

    pub fn cost(&self) -> f64 {
        self.dataflow.cost()
    }

    pub fn finish(self) -> (Order, Slicing) {
        (self.order, self.dataflow.slicing)
    }

    /// Slices until the peak is within `limit`, and then looks for cheaper ways to stay within it.
    pub fn fit(&mut self, limit: usize, budget: Budget, seed: u64) -> Result<()> {
        let mut effort = Effort { budget, start: Instant::now(), random: Rng::with_seed(seed) };
        self.cut_until(limit, &mut effort, SHARE_OF_A_CUT)?;
        for _ in 0..EXCHANGES {
            if effort.is_spent() || self.dataflow.slices() == 1 {
                break;
            }
            self.exchange_cuts(limit, &mut effort)?;
        }
        Ok(())
    }

    /// Halves the blocks of one edge after another, and adapts the order to each cut.
    ///
    /// The limit decides only where this stops. So the least peak on the way is a limit that works,
    /// and no lower one does.
    fn cut_until(&mut self, limit: usize, effort: &mut Effort, share: f64) -> Result<()> {
        let mut least = usize::MAX;
        while self.dataflow.peak_bytes() > limit {
            least = least.min(self.dataflow.peak_bytes());
            let Some(slicing) = self.best_cut(&self.relief()) else {
                return Err(Error::MemoryLimit { limit, least });
            };
            self.dataflow = (self.compile)(&self.order, &slicing)?;
            self.adapt_order(effort, share)?;
        }
        self.undo_needless_cuts(limit)
    }

    /// Undoes the cuts of a few edges, which were chosen for an order that has since changed, and
    /// cuts anew. Keeps the cheaper of before and after.
    fn exchange_cuts(&mut self, limit: usize, effort: &mut Effort) -> Result<()> {
        let mut slicing = self.dataflow.slicing.clone();
        let count = effort.random.usize(1..=4);
        for (edge, _) in effort.random.choose_multiple(slicing.pieces(self.graph), count) {
            slicing.blocks[edge] = self.graph.extents[edge];
        }
        let dataflow = (self.compile)(&self.order, &slicing)?;
        let mut other = Self { dataflow, order: self.order.clone(), ..*self };
        let share = SHARE_OF_A_CUT / 4.0;
        other.adapt_order(effort, share)?;
        if other.cut_until(limit, effort, share).is_ok() && other.cost() < self.cost() {
            *self = other;
        }
        Ok(())
    }

    /// Cuts where it costs least, until there are `slices` or nothing is left to cut.
    pub fn spread(&mut self, slices: u64, limit: usize) -> Result<()> {
        let mut worth = vec![1.0; self.graph.extents.len()];
        while self.dataflow.slices() < slices
            && let Some(slicing) = self.best_cut(&worth)
        {
            let dataflow = (self.compile)(&self.order, &slicing)?;
            // What no slice changes is kept for all of them, so a cut can raise the peak.
            if dataflow.peak_bytes() <= limit {
                self.dataflow = dataflow;
            } else {
                let blocks = slicing.blocks.iter().zip(&self.dataflow.slicing.blocks);
                let cut = worth.iter_mut().zip(blocks).filter(|(_, (new, old))| new != old);
                cut.for_each(|(worth, _)| *worth = 0.0);
            }
        }
        Ok(())
    }

    /// For each edge, how much halving it shrinks the intermediates, the largest counting most.
    fn relief(&self) -> Vec<f64> {
        let (mut weights, mut total) = (vec![0.0; self.graph.extents.len()], 0.0);
        for value in self.dataflow.values.iter().filter(|value| value.bytes > ALIGNMENT) {
            let weight = (value.bytes as f64).powi(2);
            value.edges.iter().for_each(|&edge| weights[edge] += weight);
            total += weight;
        }
        let left = |edge: Edge| {
            let block = self.dataflow.slicing.blocks[edge];
            (block.div_ceil(2) as f64 / block as f64).powi(2)
        };
        let relief =
            |(edge, weight): (Edge, f64)| -(1.0 - weight / total * (1.0 - left(edge))).ln();
        weights.into_iter().enumerate().map(relief).collect()
    }

    /// Halves the edge that adds the least work for its `worth`.
    fn best_cut(&self, worth: &[f64]) -> Option<Slicing> {
        let Dataflow { slicing, setup, per_slice, .. } = &self.dataflow;
        let (mut work_over, mut total) = (vec![0.0; worth.len()], 0.0);
        for assignment in setup.iter().chain(per_slice) {
            assignment.edges.iter().for_each(|&edge| work_over[edge] += assignment.cost);
            total += assignment.cost;
        }
        let score = |edge: Edge| {
            let pieces = |block: usize| self.graph.extents[edge].div_ceil(block) as f64;
            let growth = pieces(slicing.blocks[edge].div_ceil(2)) / pieces(slicing.blocks[edge]);
            let repeated = 1.0 - work_over[edge] / total;
            ((repeated * (growth - 1.0)).ln_1p() + LEAST_PENALTY) / worth[edge]
        };
        let candidates =
            (0..worth.len()).filter(|&edge| slicing.blocks[edge] > 1 && worth[edge] > 0.0);
        let edge = candidates.min_by(|&a, &b| score(a).total_cmp(&score(b)))?;
        let mut slicing = slicing.clone();
        slicing.blocks[edge] = slicing.blocks[edge].div_ceil(2);
        slicing.count(self.graph).map(|_| slicing)
    }

    fn adapt_order(&mut self, effort: &mut Effort, share: f64) -> Result<()> {
        if effort.is_spent() {
            return Ok(());
        }
        let (budget, seed) = (effort.budget.share(share), effort.random.u64(..));
        let slicing = self.dataflow.slicing.clone();
        // Memory and work trade about evenly, as one more cut halves the one and may double the other.
        let burden = |dataflow: &Dataflow| dataflow.cost() * dataflow.peak_bytes() as f64;
        for order in order::adapt(self.graph, &slicing.blocks, &self.order, budget, seed)? {
            let dataflow = (self.compile)(&order, &slicing)?;
            if dataflow.cost() <= self.cost() && burden(&dataflow) < burden(&self.dataflow) {
                (self.order, self.dataflow) = (order, dataflow);
            }
        }
        Ok(())
    }

    /// Later cuts and changes of order can make an earlier cut needless.
    fn undo_needless_cuts(&mut self, limit: usize) -> Result<()> {
        let sliced: Vec<_> = self.dataflow.slicing.pieces(self.graph).collect();
        for (edge, pieces) in sliced {
            let fewer = std::iter::successors(Some(pieces), |&n| (n > 1).then(|| n.div_ceil(2)));
            for pieces in fewer.skip(1) {
                let mut slicing = self.dataflow.slicing.clone();
                slicing.blocks[edge] = self.graph.extents[edge].div_ceil(pieces);
                let dataflow = (self.compile)(&self.order, &slicing)?;
                if dataflow.peak_bytes() > limit {
                    break;
                }
                self.dataflow = dataflow;
            }
        }
        Ok(())
    }
}
