//! What a dataflow is compiled from.

use std::sync::Arc;

use crate::graph::blocks::Product;
use crate::graph::hypergraph::Edges;
use crate::graph::{Hypergraph, Order, Slicing};
use crate::vocabulary::problem::ElementType;
use crate::{Binary, Unary};

/// What is done with the operands.
#[derive(Clone, Debug, Hash)]
pub(crate) enum Steps {
    /// They are contracted in the recipe's order.
    Dense,
    /// Likewise block-sparse ones: the product of each step, and the edges of its result.
    Blocks(Vec<(Arc<Product>, Edges)>),
    /// Terms are joined from left to right by the operators. Each says whether it is the output or the
    /// next operand, and what is applied to it.
    Chain(Vec<(bool, Unary)>, Vec<Binary>),
}

/// All that a [`Dataflow`](super::Dataflow) is compiled from.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Recipe {
    pub graph: Arc<Hypergraph>,
    pub order: Order,
    pub slicing: Slicing,
    pub steps: Steps,
    /// The type of the results, and of each operand that is not `converted`.
    pub element: ElementType,
    /// The operands of other types, ascending.
    pub converted: Vec<(usize, ElementType)>,
    /// The operands whose gradients are computed.
    pub differentiated: Vec<usize>,
    /// Without it, the result stays 0, and only what the gradients need is computed.
    pub has_result: bool,
    /// Whether the native intermediates of the result lie in memory that outlives a run. A run with the
    /// result writes them, and one without reads them.
    pub saves_intermediates: bool,
    /// Whether intermediates are to be kept within their range.
    pub rescale: bool,
}

impl Recipe {
    /// A dense network in one slice, without gradients.
    pub fn new(graph: Arc<Hypergraph>, order: Order, element: ElementType) -> Self {
        let (slicing, steps) = (Slicing::none(&graph), Steps::Dense);
        let (converted, differentiated) = Default::default();
        let (has_result, rescale) = (true, true);
        Self {
            graph,
            order,
            slicing,
            steps,
            element,
            converted,
            differentiated,
            has_result,
            saves_intermediates: false,
            rescale,
        }
    }

    /// The value of [`converted`](field@Self::converted) for `operands` of these types.
    pub fn converted(
        operands: impl Iterator<Item = ElementType>,
        element: ElementType,
    ) -> Vec<(usize, ElementType)> {
        operands.enumerate().filter(|&(_, own)| own != element).collect()
    }

    /// The type of an operand, or after those of the cotangent.
    pub fn element_of(&self, input: usize) -> ElementType {
        let found = self.converted.binary_search_by_key(&input, |&(operand, _)| operand);
        found.map_or(self.element, |at| self.converted[at].1)
    }

    /// The steps, if they are block-sparse.
    pub fn products(&self) -> &[(Arc<Product>, Edges)] {
        if let Steps::Blocks(products) = &self.steps { products } else { &[] }
    }
}
