//! The instructions of each stage of a dataflow.

use super::dataflow::{Action, Assignment, Dataflow, Home, Stage};
use super::lowering::{Ending, Manner};
use super::range::Range;
use crate::lower::{Extension, Link, Operation, Part};
use crate::vocabulary::problem::ExtendedKind;
use crate::vocabulary::program::{Program, Scalar};
use crate::{Reduce, Result, Unary};

/// A dataflow with a view of each of its operands.
pub(super) struct Lowering<'a> {
    pub dataflow: &'a Dataflow,
    pub manner: Manner,
    /// One for each value.
    pub parts: Vec<Part>,
    pub addend: Option<Part>,
    /// A GPU's. Plain steps raise it, and extended ones heed it.
    pub flag: Option<Part>,
}

impl Lowering<'_> {
    pub fn push_stage(&self, program: &mut Program, stage: &Stage) -> Result<()> {
        let mut assignments = self.dataflow.assignments_of(stage);
        let lengths = match stage.sequences.as_slice() {
            [] if self.is_extended() && self.ending(&assignments[0]).needs_epilogue() => &[1],
            [] => return self.push_alone(program, &assignments[0]),
            lengths => lengths,
        };
        let sequence = |&length: &usize| {
            let members = assignments.split_off(..length).unwrap_or_default();
            members.iter().map(|assignment| self.link(assignment)).collect()
        };
        let sequences = lengths.iter().map(sequence).collect::<Result<_>>()?;
        let element = self.dataflow.working.accumulator();
        program.push_sequences(sequences, element, self.flag.as_ref(), self.is_extended());
        Ok(())
    }

    fn link(&self, assignment: &Assignment) -> Result<Link> {
        let is_extended = self.guarded_slots(assignment).map(|it| it && self.is_extended());
        let (kind, element) = (ExtendedKind::Product, self.dataflow.working.accumulator());
        let operation = Operation::Extended(Extension { kind, element, is_extended });
        let (mut alone, target) = (Program::default(), &self.parts[assignment.target]);
        alone.push(&operation, self.inputs(assignment), self.scalars(assignment), target)?;
        let (activation, is_checked) =
            (self.ending(assignment).activation, self.check(assignment).is_some());
        Ok(Link { instruction: alone.instructions.remove(0), activation, is_checked })
    }

    fn push_alone(&self, program: &mut Program, assignment: &Assignment) -> Result<()> {
        let (Self { dataflow, manner, parts, flag, .. }, Assignment { action, inputs, target, .. }) =
            (self, assignment);
        if let Action::Map(map) = action {
            let own = |slot: usize| inputs.get(slot).filter(|&input| input != target);
            let terms = std::array::from_fn(|slot| own(slot).map(|&input| &parts[input]));
            let number = program.instructions.len();
            program.push(&map.operation, terms, Scalar::GIVEN, &parts[*target])?;
            // A conversion has no scalar, and takes the default options.
            program.instructions[number].takes_options = map.terms != [None; 3];
            return Ok(());
        }
        let (mut factors, scalars) = (self.inputs(assignment), self.scalars(assignment));
        if self.is_extended() {
            factors[2] = flag.as_ref();
        } else if let Some(flag) = self.check(assignment) {
            let (kind, element) = (ExtendedKind::Check, dataflow.working.accumulator());
            let check = Extension { kind, element, is_extended: [false; 4] };
            program.push(&Operation::Extended(check), factors, scalars, flag)?;
        }

        let (first, target) = (&parts[inputs[0]], &parts[*target]);
        let precision = Some(manner.precision).filter(|it| it.applies_to(first.view.element));
        let (precision, is_extended) =
            (precision.unwrap_or_default(), self.guarded_slots(assignment));
        let Ending { adds, activation, .. } = self.ending(assignment);
        let operation = match (action, dataflow.range) {
            (Action::Blocks(product), _) => {
                let (parts, is_extended) =
                    ([first, &parts[inputs[1]], target], self.is_extended().then_some(is_extended));
                return product.lower(
                    program,
                    (precision, is_extended),
                    parts,
                    factors[2],
                    scalars,
                );
            }
            (_, Range::Extended) => dataflow.extension(flag.is_some(), is_extended),
            (Action::Copy, _) if adds => Operation::add(),
            (Action::Copy, _) => Operation::copy(),
            (Action::Sum, _) => {
                Operation::Reduction { operator: Reduce::Sum, unary: Unary::Identity }
            }
            (Action::Contract, _) => Operation::Contraction { precision, activation },
            (Action::Map(_), _) => unreachable!("it has been lowered above"),
        };
        // The target is an output, or lies apart from every live value in the arena.
        program.push(&operation, factors, scalars, target)
    }

    fn is_extended(&self) -> bool {
        self.dataflow.range == Range::Extended
    }

    /// The factors and the addend.
    fn inputs(&self, assignment: &Assignment) -> [Option<&Part>; 3] {
        let factor = |slot: usize| assignment.inputs.get(slot).map(|&input| &self.parts[input]);
        [factor(0), factor(1), self.addend.as_ref().filter(|_| self.ending(assignment).has_addend)]
    }

    fn ending(&self, assignment: &Assignment) -> Ending {
        if self.dataflow.values[assignment.target].is_output() {
            self.manner.ending
        } else {
            Ending::default()
        }
    }

    fn scalars(&self, assignment: &Assignment) -> [Scalar; 3] {
        let is_output = self.dataflow.values[assignment.target].is_output();
        let alpha = if is_output { Scalar::Given(0) } else { Scalar::ONE };
        [
            alpha,
            if self.ending(assignment).adds { Scalar::Given(1) } else { Scalar::ZERO },
            Scalar::ZERO,
        ]
    }

    /// Which slots are kept within their range, and so have exponents if that is extended.
    fn guarded_slots(&self, Assignment { inputs, target, .. }: &Assignment) -> [bool; 4] {
        let is_guarded = |&value: &usize| match self.dataflow.values[value].home {
            Home::Input(_) => false,
            Home::Output(_) => self.manner.guards_outputs,
            Home::Arena(_) | Home::Saved(_) => true,
        };
        [inputs.first(), inputs.get(1), None, Some(target)]
            .map(|value| value.is_some_and(is_guarded))
    }

    /// The flag, if `assignment` is to raise it when a number may leave its range.
    fn check(&self, assignment: &Assignment) -> Option<&Part> {
        let [.., is_guarded] = self.guarded_slots(assignment);
        let can_leave =
            is_guarded && !self.is_extended() && !matches!(assignment.action, Action::Copy);
        self.flag.as_ref().filter(|_| can_leave)
    }
}
