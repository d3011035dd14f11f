//! From a tree to assignments: forwards for the value, and backwards for the gradients.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{Action, Assignment, Home, Recipe, Steps, Value, layout};
use crate::graph::blocks::Product;
use crate::graph::hypergraph::{Edges, Term};
use crate::graph::order::Tree;
use crate::graph::range::Range;
use crate::memory::ALIGNMENT;
use crate::vocabulary::problem::ElementType;

/// The largest part of an operand that is [gathered](Builder::gather_slices).
const GATHERED_ELEMENTS: f64 = 16384.0;

pub(super) struct Builder<'a> {
    recipe: &'a Recipe,
    range: Range,
    pub working: ElementType,
    /// Whether only GPUs will run the assignments.
    pub is_for_gpus: bool,
    /// The operands come first.
    pub values: Vec<Value>,
    pub assignments: Vec<Assignment>,
    /// The end of the arena that suits each value.
    pub sides: Vec<bool>,
    pub saved_bytes: usize,
}

impl<'a> Builder<'a> {
    pub fn new(recipe: &'a Recipe, range: Range, working: ElementType) -> Self {
        let (values, assignments, sides, saved_bytes) = Default::default();
        Self { recipe, range, working, is_for_gpus: false, values, assignments, sides, saved_bytes }
    }

    /// Emits all that computes the result, and the gradients of the differentiated operands.
    pub fn evaluate(&mut self, tree: &Tree) {
        let differentiated = &self.recipe.differentiated;
        for (operand, term) in self.recipe.graph.inputs.iter().enumerate() {
            self.external(term, Home::Input(operand));
        }
        let result = self.external(&self.recipe.graph.output, Home::Output(0));
        match &self.recipe.steps {
            Steps::Dense => self.forward(tree, result, differentiated.is_empty()),
            Steps::Blocks(products) => self.forward_blocks(products, result),
            // It is no tree, and its steps run as they are listed.
            Steps::Chain(terms, operators) => return self.forward_chain(terms, operators, result),
        }
        self.schedule(result);
        if self.recipe.saves_intermediates && self.range == Range::Native {
            self.save_intermediates();
        }
        if !differentiated.is_empty() {
            self.backward(result, differentiated);
        }
        if !self.recipe.has_result {
            self.keep_what_gradients_need();
        }
    }

    fn save_intermediates(&mut self) {
        for value in self.values.iter_mut().filter(|it| matches!(it.home, Home::Arena(_))) {
            value.home = Home::Saved(self.saved_bytes);
            self.saved_bytes = self.saved_bytes.saturating_add(value.bytes);
        }
    }

    fn keep_what_gradients_need(&mut self) {
        self.assignments.retain(|it| !matches!(self.values[it.target].home, Home::Saved(_)));
        let is_gradient = |value: &Value| matches!(value.home, Home::Output(1..));
        let mut is_needed = Vec::from_iter(self.values.iter().map(is_gradient));
        for Assignment { inputs, target, .. } in self.assignments.iter().rev() {
            inputs.iter().for_each(|&input| is_needed[input] |= is_needed[*target]);
        }
        self.assignments.retain(|assignment| is_needed[assignment.target]);
        // The other intermediates get no room, and nothing reads or writes them.
        let unused = self.values.iter_mut().zip(is_needed).filter(|(_, is_needed)| !is_needed);
        unused.for_each(|(value, _)| value.bytes = 0);
    }

    /// With `narrow_pairs`, two operands of 16 bits are contracted as they are, on tensor cores.
    fn forward(&mut self, tree: &Tree, result: usize, narrow_pairs: bool) {
        let layouts = layout::choose(tree, self.values[result].edges.clone());
        let mut made = Vec::new();
        for (node, edges) in layouts.into_iter().enumerate() {
            let (action, inputs) = if node >= tree.leaves {
                let [a, b]: [usize; 2] = tree.nodes[node].children.map(|child| made[child]);
                let [of_a, of_b] = [a, b].map(|factor| self.values[factor].element);
                let as_they_are =
                    narrow_pairs && of_a == of_b && of_a.accumulator() == self.working;
                let factors = if as_they_are { [a, b] } else { [self.widen(a), self.widen(b)] };
                (Action::Contract, factors.to_vec())
            } else if edges.len() < self.values[node].edges.len() {
                (Action::Sum, vec![self.widen(node)])
            } else if node == tree.root() {
                (Action::Copy, vec![self.widen(node)])
            } else {
                made.push(node);
                continue;
            };
            let target = if node == tree.root() { result } else { self.intermediate(edges) };
            self.emit(action, &inputs, target);
            made.push(target);
        }
    }

    /// In extended range the CPU adds up a block's pairs where it is stored, so a last copy rounds it.
    fn forward_blocks(&mut self, products: &[(Arc<Product>, Edges)], result: usize) {
        let Recipe { graph, order, .. } = self.recipe;
        let ends_in_copy = self.range == Range::Extended && !self.is_for_gpus;
        let mut made: Vec<_> = (0..graph.inputs.len()).collect();
        for (step, (pair, (product, edges))) in (1..).zip(order.pairs.iter().zip(products)) {
            let factors = pair.map(|node| self.widen(made[node]));
            let is_result = step == products.len() && !ends_in_copy;
            made.push(if is_result { result } else { self.intermediate(edges.clone()) });
            self.emit(Action::Blocks(product.clone()), &factors, made[made.len() - 1]);
        }
        if ends_in_copy {
            self.emit(Action::Copy, &made[made.len() - 1..], result);
        }
    }

    /// Reorders the assignments depth first. Of two subtrees, the one that frees more goes first.
    fn schedule(&mut self, result: usize) {
        let mut makers = self.makers();
        let mut peaks = vec![0_usize; self.values.len()];
        let bytes = |value: usize| self.values[value].bytes;
        let in_turn = |assignment: &Assignment, peaks: &[usize]| {
            let mut inputs = assignment.inputs.clone();
            inputs.sort_by_key(|&input| Reverse(peaks[input] - bytes(input)));
            inputs
        };
        for assignment in &self.assignments {
            let (mut held, mut peak) = (0_usize, 0);
            for input in in_turn(assignment, &peaks) {
                peak = held.saturating_add(peaks[input]).max(peak);
                held = held.saturating_add(bytes(input));
            }
            peaks[assignment.target] = held.saturating_add(bytes(assignment.target)).max(peak);
        }

        self.assignments.clear();
        let mut pending = vec![result];
        while let Some(value) = pending.pop() {
            if let Some(assignment) = makers[value].take() {
                for input in in_turn(&assignment, &peaks) {
                    self.sides[input] = !self.sides[value];
                    pending.push(input);
                }
                self.assignments.push(assignment);
            }
        }
        self.assignments.reverse();
    }

    /// Reverse-mode differentiation: the adjoint of a factor is that of the product, contracted with
    /// the other factor, which the forward pass has already made.
    fn backward(&mut self, result: usize, differentiated: &[usize]) {
        let makers = self.makers();
        let mut gradients = vec![None; self.values.len()];
        for (position, &operand) in differentiated.iter().enumerate() {
            let term = &self.recipe.graph.inputs[operand];
            gradients[operand] = Some(self.external(term, Home::Output(1 + position)));
        }
        let mut is_wanted: Vec<_> = gradients.iter().map(Option::is_some).collect();
        for Assignment { inputs, target, .. } in &self.assignments {
            is_wanted[*target] = inputs.iter().any(|&input| is_wanted[input]);
        }

        let cotangent =
            self.external(&self.recipe.graph.output, Home::Input(self.recipe.graph.inputs.len()));
        let mut pending = vec![(result, self.widen(cotangent))];
        while let Some((value, adjoint)) = pending.pop() {
            let Some(Assignment { inputs, .. }) = &makers[value] else {
                continue;
            };
            for &input in inputs.iter().filter(|&&input| is_wanted[input]) {
                let target = gradients[input]
                    .unwrap_or_else(|| self.intermediate(self.values[input].edges.clone()));
                self.sides[target] = !self.sides[adjoint];
                match inputs.iter().find(|&&other| other != input) {
                    Some(&other) => self.emit(Action::Contract, &[adjoint, other], target),
                    None => self.emit(Action::Copy, &[adjoint], target),
                }
                pending.push((input, target));
            }
        }
    }

    /// Starts each slice by copying its part of each small operand to the arena. The steps that read
    /// those parts then have the same addresses in every slice, so a CUDA graph can replay them.
    pub fn gather_slices(&mut self) {
        let mut readers = std::mem::take(&mut self.assignments);
        let mut sources: Vec<_> = (0..self.values.len()).collect();
        for (value, source) in sources.iter_mut().enumerate() {
            let Value { home: Home::Input(_), varies: true, element, ref edges, .. } =
                self.values[value]
            else {
                continue;
            };
            let elements = edges.iter().map(|&edge| self.recipe.slicing.blocks[edge] as f64);
            if element == self.working && elements.product::<f64>() <= GATHERED_ELEMENTS {
                *source = self.intermediate(edges.clone());
                self.emit(Action::Copy, &[value], *source);
            }
        }
        readers.iter_mut().flat_map(|it| &mut it.inputs).for_each(|input| *input = sources[*input]);
        self.assignments.extend(readers);
    }

    /// The assignment that makes each value.
    fn makers(&self) -> Vec<Option<Assignment>> {
        let mut makers = vec![None; self.values.len()];
        for assignment in &self.assignments {
            makers[assignment.target] = Some(assignment.clone());
        }
        makers
    }

    /// `value` in the working type, unless its step can read any type, as those in extended range do.
    fn widen(&mut self, value: usize) -> usize {
        if self.values[value].element == self.working || self.range == Range::Extended {
            return value;
        }
        let wide = self.intermediate(self.values[value].edges.clone());
        self.emit(Action::Copy, &[value], wide);
        wide
    }

    fn external(&mut self, term: &Term, home: Home) -> usize {
        let edges = term.edges.iter().copied().filter(|&edge| self.recipe.slicing.blocks[edge] > 1);
        let (element, varies) = match home {
            Home::Input(input) => (
                self.recipe.element_of(input),
                term.edges.iter().any(|&edge| self.recipe.slicing.cuts(&self.recipe.graph, edge)),
            ),
            // Every slice adds its share.
            _ => (self.working, true),
        };
        self.add(Value { edges: edges.collect(), element, home, varies, bytes: 0 })
    }

    pub fn intermediate(&mut self, edges: Edges) -> usize {
        let extents = edges.iter().map(|&edge| self.recipe.slicing.blocks[edge]);
        let bytes = extents.fold(self.working.size() * self.range.width(), usize::saturating_mul);
        let bytes = bytes.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX);
        self.add(Value { edges, element: self.working, home: Home::Arena(0), varies: false, bytes })
    }

    fn add(&mut self, value: Value) -> usize {
        self.values.push(value);
        self.sides.push(false);
        self.values.len() - 1
    }

    pub fn emit(&mut self, action: Action, inputs: &[usize], target: usize) {
        let values = &mut self.values;
        values[target].varies |= inputs.iter().any(|&input| values[input].varies);
        let all = inputs.iter().chain([&target]).flat_map(|&value| &values[value].edges);
        let mut edges: Edges = all.copied().collect();
        edges.sort_unstable();
        edges.dedup();
        let cost = match &action {
            Action::Blocks(product) => product.multiply_adds(),
            _ => edges.iter().map(|&edge| self.recipe.slicing.blocks[edge] as f64).product(),
        };
        let extents =
            values[target].edges.iter().map(|&edge| self.recipe.slicing.blocks[edge] as f64);
        let terms = cost / extents.product::<f64>();
        self.assignments.push(Assignment {
            action,
            inputs: inputs.into(),
            target,
            edges,
            cost,
            terms,
        });
    }
}
