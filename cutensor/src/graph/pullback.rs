//! The gradients of a dense network whose value has been computed already.

use std::sync::Arc;

use num_complex::Complex64;

use super::range::Flag;
use super::{Dataflow, Manner, Quick, Range, RawNetworkPlan, RawRun, Recipe, slicer};
use crate::call::{Call, ZERO};
use crate::lower::Operation;
use crate::lower::operand::{RawTensor, RawView, Slot};
use crate::memory::Buffer;
use crate::vocabulary::options::Options;
use crate::{Error, Result, TensorDescriptor};

/// What the backward pass needs to know of a run.
pub(crate) struct NetworkPullback {
    value: Arc<Dataflow>,
    manner: Manner,
    alpha: Complex64,
    limit: usize,
    saved: Option<SavedIntermediates>,
}

/// What a run has left for its backward pass.
pub(crate) struct SavedIntermediates {
    pub(super) buffer: Buffer,
    /// It is raised if they have left their range.
    pub(super) flag: Option<Flag>,
}

impl RawNetworkPlan {
    pub fn pullback(&self) -> NetworkPullback {
        let Self { manner, alpha, limit, .. } = *self;
        NetworkPullback { value: self.value.clone(), manner, alpha, limit, saved: None }
    }
}

impl Quick<'_> {
    /// `value` is this network's [`dataflow`](Self::dataflow).
    pub fn pullback(self, value: Arc<Dataflow>) -> NetworkPullback {
        let Self { manner, alpha, .. } = self;
        NetworkPullback { value, manner, alpha, limit: usize::MAX, saved: None }
    }

    /// Runs `value`, and keeps its intermediates for the backward pass where that saves time.
    pub fn run_for_pullback(self, value: Arc<Dataflow>) -> Result<(RawTensor, NetworkPullback)> {
        // Factors of 16 bits are widened for gradients and not for a value, so the intermediates differ.
        let has_narrow = self.operands.iter().any(|operand| operand.element.size() == 2);
        // Launches bound small networks on a GPU, and they take fewest in extended range.
        let is_launch_bound = self.device.is_gpu() && value.is_launch_bound();
        if value.arena_bytes == 0 || has_narrow || is_launch_bound {
            let result = self.run(&value, "operand 0").outputs(self.operands, None)?.swap_remove(0);
            return Ok((result, self.pullback(value)));
        }
        let saving = Dataflow::cached(("saving", value.number), &|| {
            Ok(Recipe { saves_intermediates: true, ..value.recipe.clone() })
        })?;
        let (buffer, flag) = (self.device.allocate(saving.saved_bytes)?, Flag::new(self.device)?);
        let saved = SavedIntermediates { buffer, flag };
        let mut run = self.run(&saving, "operand 0");
        run.saved = Some(&saved);
        let result = run.outputs(self.operands, None)?.swap_remove(0);
        Ok((result, NetworkPullback { saved: Some(saved), ..self.pullback(saving) }))
    }
}

impl NetworkPullback {
    /// The cotangents of the `wanted` operands, in their shapes and in the type of the result.
    ///
    /// Intermediates that were not saved are computed again, within the memory limit and the range of
    /// their type.
    pub fn gradients(
        &self,
        operands: &[Slot<'_>],
        cotangent: Slot<'_>,
        wanted: &[usize],
    ) -> Result<Vec<RawTensor>> {
        let count = self.value.recipe.graph.inputs.len();
        let is_ascending = wanted.iter().chain([&count]).is_sorted_by(|x, y| x < y);
        if operands.len() != count || wanted.is_empty() || !is_ascending {
            let detail = format!("{wanted:?} are not some of its {count} operands, in order");
            return Err(Error::PlanMismatch { detail });
        }
        let conjugates = Vec::from_iter(operands.iter().map(|it| RawView::whole(*it).conjugated()));
        let manner = Manner { options: self.manner.options.for_other_shapes(), ..self.manner };
        if self.is_plain_pair() {
            let gradient = |&operand: &usize| self.of_pair(operand, &conjugates, cotangent, manner);
            return wanted.iter().map(gradient).collect();
        }
        let dataflow =
            Dataflow::cached(("pullback", self.value.number, wanted, self.limit), &|| {
                let (differentiated, value) = (wanted.to_vec(), self.value.recipe.clone());
                let recipe = Recipe { differentiated, has_result: false, ..value };
                Ok(slicer::refit(Dataflow::new(recipe, Range::Native)?, self.limit)?.recipe)
            })?;
        let home = (operands[0].place.device, "operand 0");
        let mut run = RawRun::new(&dataflow, home, manner, self.alpha.conj());
        run.saved = self.saved.as_ref();
        let outputs =
            run.with_gradients(self.limit).outputs(&conjugates, Some(RawView::whole(cotangent)));
        Ok(outputs?.split_off(1))
    }

    /// Whether it is a contraction of two operands with no diagonal, broadcast or mode of their own.
    /// Each gradient is then one such contraction, which can take 16-bit factors as they are.
    fn is_plain_pair(&self) -> bool {
        let Recipe { graph, converted, .. } = &self.value.recipe;
        let [a, b] = &graph.inputs[..] else { return false };
        let terms = [a, b, &graph.output].map(|term| &term.descriptor);
        let is_plain = |own: &TensorDescriptor| {
            own.axes().all(|(mode, extent, _)| {
                let all = || terms.iter().flat_map(|term| term.axes()).filter(|it| it.0 == mode);
                own.modes().iter().filter(|&&it| it == mode).count() == 1
                    && all().count() > 1
                    && all().all(|it| it.1 == extent)
            })
        };
        converted.is_empty() && terms.into_iter().all(is_plain)
    }

    fn of_pair(
        &self,
        operand: usize,
        conjugates: &[RawView<'_>],
        cotangent: Slot<'_>,
        Manner { precision, options, .. }: Manner,
    ) -> Result<RawTensor> {
        let graph = &self.value.recipe.graph;
        let modes = |operand: usize| graph.inputs[operand].descriptor.modes();
        let other = conjugates[1 - operand].clone().with_modes(modes(1 - operand).into());
        let cotangent = RawView::relabelled(cotangent, graph.output.descriptor.modes().into());
        let precision = Some(precision).filter(|it| it.applies_to(cotangent.element));
        let call = Call {
            operation: Operation::contraction(precision.unwrap_or_default()),
            scalars: [self.alpha.conj(), ZERO, ZERO],
            options,
            ..Call::contraction(cotangent.slot(), other.slot())
        };
        call.to_tensor(modes(operand), cotangent.element)
    }
}

impl Options {
    /// The options of a backward pass. A pinned kernel or algorithm suits only the forward shapes.
    pub(crate) fn for_other_shapes(self) -> Self {
        Self { kernel: None, algorithm: Default::default(), ..self }
    }
}
