//! The order of each intermediate's modes.

use crate::network::graph::Edges;
use crate::network::order::Tree;

/// The edges of each node, slowest first, given those of the root. Children come before parents.
///
/// An intermediate is laid out for the step that reads it: first that step's batch, then what it
/// sums, then the rest in the order of its result. The summed modes of both factors then merge into
/// one axis, and the fastest modes, which live longest, stream through step after step in place.
pub(super) fn choose(tree: &Tree, root: Edges) -> Vec<Edges> {
    let legs = |node: usize| tree.nodes[node].legs.iter().map(|leg| leg.edge());
    let mut layouts: Vec<Edges> = (0..tree.root()).map(|node| legs(node).collect()).collect();
    layouts.push(root);
    for parent in (tree.leaves..tree.nodes.len()).rev() {
        let children = tree.nodes[parent].children;
        let result = layouts[parent].clone();
        // An operand's layout is given, so its partner follows it.
        let leader = &layouts[children[0].min(children[1])];
        let summed: Edges = leader.iter().copied().filter(|edge| !result.contains(edge)).collect();
        let in_both = |edge: &usize| children.iter().all(|&child| layouts[child].contains(edge));
        let (batch, free): (Edges, Edges) = result.into_iter().partition(in_both);
        for child in children.into_iter().filter(|&child| child >= tree.leaves) {
            let own = free.iter().filter(|edge| layouts[child].contains(edge));
            layouts[child] = batch.iter().chain(&summed).chain(own).copied().collect();
        }
    }
    layouts
}
