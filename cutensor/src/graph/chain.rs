//! An element-wise operation of any length, as steps of up to three terms.

use std::fmt::Debug;
use std::sync::Arc;

use num_complex::Complex64;
use smallvec::{SmallVec, smallvec};

use super::dataflow::{Action, TERMS_PER_STEP};
use super::slicing::Slice;
use super::worker::Worker;
use super::{Dataflow, Hypergraph, Manner, Order, Recipe, Steps};
use crate::call::blocks::Pointwise;
use crate::call::{Call, ONE, RawPlan, allocate_result, distributed, transfer};
use crate::lower::operand::{Operands, Output, RawTensor, RawView, Slot, SlotMut, safety};
use crate::lower::{self, Operation};
use crate::vocabulary::options::Options;
use crate::vocabulary::problem::ElementType;
use crate::{Binary, Error, Mode, Result, Unary};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source<'a> {
    /// What the output holds beforehand.
    Output,
    /// Of any element type.
    Tensor(Slot<'a>),
    /// It starts with the bytes of one element of the output's type.
    Constant([u8; size_of::<Complex64>()]),
}

/// `scalar * unary(source)`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RawTerm<'a> {
    pub source: Source<'a>,
    pub scalar: Complex64,
    pub unary: Unary,
}

impl<'a> RawTerm<'a> {
    pub fn plain(source: Source<'a>) -> Self {
        Self { source, scalar: ONE, unary: Unary::Identity }
    }

    fn tensor(&self) -> Option<&Slot<'a>> {
        if let Source::Tensor(slot) = &self.source { Some(slot) } else { None }
    }

    /// Whether a call with an output of `element` can read it as it is.
    fn is_ready(&self, element: ElementType) -> bool {
        match self.source {
            Source::Output => true,
            Source::Tensor(slot) => slot.element == element,
            Source::Constant(_) => false,
        }
    }
}

/// Terms that are combined from left to right.
#[derive(Clone, Debug)]
pub(crate) struct Chain<'a> {
    pub terms: SmallVec<[RawTerm<'a>; TERMS_PER_STEP]>,
    /// One for each term after the first.
    pub operators: SmallVec<[Binary; TERMS_PER_STEP - 1]>,
    pub options: Options,
}

impl<'a> Chain<'a> {
    pub fn new(first: RawTerm<'a>) -> Self {
        Self { terms: smallvec![first], operators: smallvec![], options: Options::default() }
    }

    pub fn push(&mut self, operator: Binary, next: RawTerm<'a>) {
        self.operators.push(operator);
        self.terms.push(next);
    }

    pub fn len(&self) -> usize {
        self.terms.len()
    }

    /// The terms that are tensors.
    pub fn tensors(&self) -> impl Iterator<Item = Slot<'a>> {
        self.terms.iter().filter_map(RawTerm::tensor).copied()
    }

    fn reads_output(&self) -> bool {
        self.terms.iter().any(|term| matches!(term.source, Source::Output))
    }

    /// The same chain on other `tensors`, one for each of its own.
    pub fn with_tensors<'b>(&self, tensors: &[Slot<'b>], options: Options) -> Chain<'b> {
        let mut tensors = tensors.iter();
        let term = |&RawTerm { source, scalar, unary }: &RawTerm<'_>| {
            let source = match source {
                Source::Output => Source::Output,
                Source::Constant(bytes) => Source::Constant(bytes),
                Source::Tensor(_) => {
                    Source::Tensor(*tensors.next().expect("there is one for each"))
                }
            };
            RawTerm { source, scalar, unary }
        };
        Chain {
            terms: self.terms.iter().map(term).collect(),
            operators: self.operators.clone(),
            options,
        }
    }

    /// Runs on tensors of either kind.
    pub fn write(&self, output: Output<'_>) -> Result<()> {
        match output {
            Output::Dense(output) if output.0.is_distributed() => distributed::map(
                self.name(),
                &Vec::from_iter(self.tensors()),
                output,
                &self.on_boxes(),
            ),
            Output::Dense(output) => self.run(output),
            Output::Blocks(output) => self.on_blocks(|it| it.write(output)),
        }
    }

    pub fn plan(&self, output: Slot<'_>) -> Result<RawPlan> {
        let detail = match self.len() {
            count @ 4.. => {
                format!("an element-wise plan has at most {TERMS_PER_STEP} terms, not {count}")
            }
            _ if !self.is_ready(output.element) => {
                "the terms of a plan are tensors of the output's type: convert one with a \
                 Permutation, and pass a constant as a tensor of rank 0"
                    .to_owned()
            }
            _ => return RawPlan::new(&self.call(), output),
        };
        Err(Error::InvalidArgument { detail })
    }

    pub fn to_tensor(&self, modes: &[Mode], element: ElementType) -> Result<RawTensor> {
        let tensors = self.terms.iter().filter_map(RawTerm::tensor);
        let detail = if self.reads_output() {
            "a new tensor has no elements for `Term::output` to read: use `write_to`"
        } else if tensors.clone().next().is_none() {
            "every term is a constant, so a new tensor has no device: use `write_to`"
        } else if tensors.clone().any(|tensor| tensor.blocks.is_some()) {
            return self.on_blocks(|it| it.to_tensor(modes, element));
        } else if tensors.clone().any(Slot::is_distributed) {
            let inputs = Vec::from_iter(self.tensors());
            return distributed::map_to_tensor(
                self.name(),
                &inputs,
                (modes, element),
                &self.on_boxes(),
            );
        } else {
            let mut output = allocate_result(tensors, modes, element)?;
            return self.run(output.slot_mut()).map(|()| output);
        };
        Err(Error::InvalidArgument { detail: detail.to_owned() })
    }

    /// All but its tensors, for ranks to compare.
    fn name(&self) -> String {
        let terms = self.terms.iter().map(|term| {
            let source =
                if term.tensor().is_some() { &"a tensor" } else { &term.source as &dyn Debug };
            (term.scalar, term.unary, source)
        });
        format!("the terms {:?} with the operators {:?}", Vec::from_iter(terms), self.operators)
    }

    fn on_boxes(&self) -> impl Fn(&[Slot<'_>], SlotMut<'_>) -> Result<()> {
        |boxes, output| self.with_tensors(boxes, self.options).run(output)
    }

    fn on_blocks<R>(&self, run: impl FnOnce(&Pointwise<'_>) -> R) -> R {
        let dense = |vectors: &[Slot<'_>], output: SlotMut<'_>, options| {
            self.with_tensors(vectors, options).run(output)
        };
        run(&Pointwise::new(
            Vec::from_iter(self.tensors()),
            self.reads_output(),
            self.options,
            &dense,
        ))
    }

    /// Only the last step writes to `output`, so an error leaves it as it was.
    pub fn run(&self, SlotMut(output): SlotMut<'_>) -> Result<()> {
        let (device, element) = (output.place.device, output.element);
        if self.len() <= TERMS_PER_STEP && self.is_ready(element) {
            return self.call().run(SlotMut(output));
        }
        for tensor in self.tensors().map(Some).chain([None]) {
            safety::check_placement(&Operands { inputs: [tensor, None, None], output })?;
        }
        let upload = |term: &RawTerm<'_>| match &term.source {
            Source::Constant(bytes) => {
                transfer::scalar(device, element, &bytes[..element.size()]).map(Some)
            }
            _ => Ok(None),
        };
        let constants = self.terms.iter().map(upload).collect::<Result<Vec<_>>>()?;
        let terms = self.terms.iter().zip(&constants);
        let inputs: Vec<_> = terms
            .filter_map(|(term, constant)| {
                constant.as_ref().map(RawTensor::slot).or(term.tensor().copied())
            })
            .collect();

        let dataflow = self.dataflow(&inputs, output)?;
        dataflow.check(
            &Vec::from_iter(inputs.iter().copied().map(RawView::whole)),
            device,
            "the output",
        )?;
        let (manner, arena) = (
            Manner { options: self.options, ..Manner::default() },
            dataflow.allocate_arena(device)?,
        );
        let mut worker = Worker::new(
            &dataflow,
            device,
            manner,
            inputs,
            [SlotMut(output)],
            None,
            [None, arena.as_ref()],
        )?;
        worker.enter(&Slice::new())?;
        dataflow.assignments().enumerate().try_for_each(|(step, assignment)| {
            let Action::Map(map) = &assignment.action else { unreachable!("a chain only maps") };
            worker.launch(
                step..step + 1,
                map.terms.map(|term| term.map_or(ONE, |it| self.terms[it].scalar)),
            )
        })
    }

    /// For an input for each term that is not the output.
    fn dataflow(&self, inputs: &[Slot<'_>], output: Slot<'_>) -> Result<Arc<Dataflow>> {
        let term = |term: &RawTerm<'_>| (matches!(term.source, Source::Output), term.unary);
        let steps = Steps::Chain(self.terms.iter().map(term).collect(), self.operators.to_vec());
        let forms = inputs.iter().chain([&output]).map(|it| (it.modes(), it.extents(), it.element));
        Dataflow::cached(("chain", &steps, Vec::from_iter(forms)), &|| {
            // Lowering a term on its own checks its labels and its operator.
            let mut given = inputs.iter().copied();
            for term in &self.terms {
                let input = if matches!(term.source, Source::Output) { None } else { given.next() };
                lower::lower(
                    &Operation::map(term.unary),
                    &Operands { inputs: [input, None, None], output },
                    &[],
                )?;
            }
            let tensors = inputs.iter().chain([&output]).map(|it| it.descriptor.packed());
            let (graph, _) =
                Hypergraph::with_results(tensors.collect::<Result<_>>()?, inputs.len());
            let recipe = Recipe::new(Arc::new(graph), Order { pairs: Vec::new() }, output.element);
            let converted = Recipe::converted(inputs.iter().map(|it| it.element), output.element);
            Ok(Recipe { steps: steps.clone(), converted, rescale: false, ..recipe })
        })
    }

    fn is_ready(&self, element: ElementType) -> bool {
        self.terms.iter().all(|term| term.is_ready(element))
    }

    /// The whole chain, which is one step on terms that are ready.
    fn call(&self) -> Call<'a> {
        let unused = RawTerm::plain(Source::Output);
        let terms: [_; TERMS_PER_STEP] =
            std::array::from_fn(|slot| *self.terms.get(slot).unwrap_or(&unused));
        let unary = terms.map(|term| term.unary);
        Call {
            operation: Operation::Elementwise { unary, binary: self.operators.clone() },
            inputs: terms.map(|term| term.tensor().copied()),
            scalars: terms.map(|term| term.scalar),
            options: self.options,
        }
    }
}
