//! A program with a kernel for each instruction.

use std::collections::HashSet;
use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use super::chooser::{Choice, PassedOver};
use super::{Cached, Device};
use crate::engine::{Request, Work};
use crate::error::list_reasons;
use crate::memory::{ALIGNMENT, Address, Buffer};
use crate::options::Options;
use crate::problem::Task;
use crate::program::{Constant, Instruction, Location, Memory, Program, Scalar};
use crate::{Engine, Error, Result};

/// All that running a program on one stream needs, apart from its operands.
#[derive(Debug)]
pub(crate) struct Executable {
    pub(super) launches: Vec<Launch>,
    pub(super) constants: Vec<(Constant, Buffer)>,
    pub(super) scratch: Scratch,
    /// The most workspace that a run takes, scratch memory included.
    pub(super) workspace_limit: usize,
    /// The launch with the most work, which speaks for all.
    main: usize,
    /// Takes the place of the main launch's reason.
    reason: Option<String>,
    otherwise: Option<Otherwise>,
    /// What runs in its place since one of its launches was refused.
    successor: OnceLock<Box<Self>>,
}

#[derive(Clone, Debug)]
pub(super) struct Launch {
    pub choice: Arc<Choice>,
    /// The kernel's, which every run asks for.
    pub workspace_bytes: usize,
    pub locations: [Location; 4],
    pub scalars: [Scalar; 3],
}

/// A program's [`Memory::Scratch`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Scratch {
    /// The start of the workspace, ahead of what the kernels get.
    pub in_workspace: usize,
    /// Or else, if the workspace may not be so large, what each run allocates.
    pub allocated: usize,
    holds: &'static str,
}

/// Compiles another program for the same work, given why no engine takes the first.
#[derive(Clone)]
struct Otherwise(Arc<Recompile>);

type Recompile = dyn Fn(&Device, &[(Engine, String)]) -> Result<Executable> + Send + Sync;

impl fmt::Debug for Otherwise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Otherwise")
    }
}

impl Device {
    /// What this handle has cached for `key` and `options`, or else what `compile` makes. The key
    /// starts with a tag of its own, and covers all else that `compile` depends on.
    #[inline]
    pub(crate) fn executable(
        &self,
        key: impl Hash,
        options: Options,
        compile: impl Fn() -> Result<Executable>,
    ) -> Result<Arc<Executable>> {
        self.cache().get_or_make((key, options, self.settings()), compile)
    }

    /// The executable of [`Instruction::direct`], with A and B reading `constant` if there is one.
    pub(crate) fn executable_of_task(
        &self,
        task: &Task,
        constant: Option<Constant>,
        alignments: [usize; 4],
        options: Options,
    ) -> Result<Arc<Executable>> {
        self.executable(("task", task, constant, alignments), options, || {
            let instruction = Instruction::direct(task.clone()).reading(constant);
            let program = Program { instructions: vec![instruction], ..Program::default() };
            self.link(program, &alignments, &|device, task, alignments, _| {
                let engine = options.engine.or(device.pinned_for(Work::of(&task)));
                let (options, workspace_limit) =
                    (Options { engine, ..options }, self.workspace_limit());
                let request = Request { problem: task, alignments, options, workspace_limit };
                device.choose(request, PassedOver::default())
            })
        })
    }

    /// Finds a kernel for each instruction, given the [alignment](Self::alignment_class) of each
    /// operand.
    pub(crate) fn compile(
        &self,
        program: Program,
        alignments: &[usize],
        options: Options,
    ) -> Result<Executable> {
        self.link(program, alignments, &|device, task, alignments, takes_options| {
            let plain = Options { engine: options.engine, ..Options::default() };
            let options = if takes_options { options } else { plain };
            let single = device.executable_of_task(&task, None, alignments, options)?;
            Ok(single.current().launches[0].choice.clone())
        })
    }

    /// Compiles `whole`, in which one instruction is `work` for a specialist among the engines. If
    /// none takes that, now or at a launch, it compiles the plain problems of `in_parts` instead.
    ///
    /// A specialist that is pinned leaves the choice free for those plain problems.
    pub(crate) fn compile_either(
        &self,
        work: Work,
        whole: Option<Program>,
        in_parts: impl Fn() -> Result<Program> + Send + Sync + 'static,
        alignments: [usize; 4],
        options: Options,
    ) -> Result<Executable> {
        let is_specialist = |engine| self.chooser().offered(work).any(|it| it.name == engine);
        let pinned = options.engine.or(self.pinned_for(work)).or(self.pinned_for(Work::Problems));
        let (specialist, engine) = match pinned {
            Some(engine) if is_specialist(engine) => (pinned, None),
            _ => (None, pinned),
        };
        let settings = self.settings();
        let otherwise = Otherwise(Arc::new(move |device, reasons| {
            let device = device.with_settings(settings);
            let mut parts =
                device.compile(in_parts()?, &alignments, Options { engine, ..options })?;
            if !reasons.is_empty() {
                parts.reason = Some(format!("{}, after {}", parts.reason(), list_reasons(reasons)));
            }
            Ok(parts)
        }));
        let has_specialist = self.chooser().offered(work).next().is_some();
        let Some(whole) = whole.filter(|_| has_specialist && engine.is_none()) else {
            return otherwise.0(self, &[]);
        };
        let linked = self.link(whole, &alignments, &|device, task, alignments, takes_options| {
            let options = Options { engine: specialist, ..options };
            let options = if takes_options { options } else { Options::default() };
            let single = device.executable_of_task(&task, None, alignments, options)?;
            Ok(single.current().launches[0].choice.clone())
        });
        match linked {
            Err(Error::NoEngine { reasons, .. }) if specialist.is_none() => {
                otherwise.0(self, &reasons)
            }
            linked => linked.map(|whole| Executable { otherwise: Some(otherwise), ..whole }),
        }
    }

    /// `choose` is given this device with the workspace that is left for kernels, and an
    /// instruction's task, its alignments, and whether it takes the caller's options.
    fn link(
        &self,
        program: Program,
        alignments: &[usize],
        choose: Choose<'_>,
    ) -> Result<Executable> {
        let Program { instructions, scratch_bytes, scratch_holds: holds } = program;
        let workspace_limit = self.workspace_limit();
        let in_workspace = if scratch_bytes <= workspace_limit { scratch_bytes } else { 0 };
        let scratch = Scratch { in_workspace, allocated: scratch_bytes - in_workspace, holds };
        let device = &self.with_workspace_limit(workspace_limit - in_workspace);

        let work = |index: &usize| {
            (instructions[*index].takes_options, instructions[*index].task.flops() as u64)
        };
        let main = (0..instructions.len()).max_by_key(work).unwrap_or(0);
        let (mut launches, mut constants) = (Vec::with_capacity(instructions.len()), Vec::new());
        for Instruction { task, locations, scalars, takes_options } in instructions {
            let alignments = locations.map(|Location { memory, offset }| {
                let start =
                    if let Memory::Operand(it) = memory { alignments[it] } else { ALIGNMENT };
                self.alignment_class(Address::NULL.offset(offset | start as isize))
            });
            for location in locations {
                if let Memory::Constant(constant @ Constant { element, value }) = location.memory
                    && constants.iter().all(|(known, _)| *known != constant)
                {
                    constants.push((constant, self.stream().upload(&element.encode(value))?));
                }
            }
            let choice = choose(device, task, alignments, takes_options)?;
            let workspace_bytes = choice.kernel.workspace_bytes();
            launches.push(Launch { choice, workspace_bytes, locations, scalars });
        }
        let (reason, otherwise, successor) = Default::default();
        let executable = Executable {
            launches,
            constants,
            scratch,
            workspace_limit,
            main,
            reason,
            otherwise,
            successor,
        };
        // So that a run allocates nothing.
        self.stream().reserve_workspace(executable.workspace_bytes())?;
        Ok(executable)
    }

    fn choose(&self, request: Request<Task>, passed_over: PassedOver) -> Result<Arc<Choice>> {
        self.chooser().choose(request, self.stream(), passed_over).map(Arc::new)
    }
}

type Choose<'a> = &'a dyn Fn(&Device, Task, [usize; 4], bool) -> Result<Arc<Choice>>;

impl Executable {
    /// This one, or what has taken its place.
    #[inline]
    pub(super) fn current(&self) -> &Self {
        let mut current = self;
        while let Some(successor) = current.successor.get() {
            current = successor;
        }
        current
    }

    /// Finds a successor without the kernel of the launch `refused`, or gives back its `error`.
    pub(super) fn replace(&self, refused: usize, error: Error, device: &Device) -> Result<()> {
        let old = &self.launches[refused].choice;
        if old.request.options.engine.is_some() {
            return Err(error);
        }
        let mut passed_over = old.passed_over.clone();
        passed_over.reject(old.engine, &*old.kernel, &error);
        // A run is no time to measure kernels.
        let options = Options { autotune: false, ..old.request.options };
        let chosen = device.choose(Request { options, ..old.request.clone() }, passed_over);
        let successor = match (chosen, &self.otherwise) {
            (Ok(new), _) => {
                let mut launches = self.launches.clone();
                for launch in launches.iter_mut().filter(|launch| Arc::ptr_eq(&launch.choice, old))
                {
                    (launch.workspace_bytes, launch.choice) =
                        (new.kernel.workspace_bytes(), new.clone());
                }
                let (constants, otherwise) = (self.constants.clone(), self.otherwise.clone());
                Self {
                    launches,
                    constants,
                    otherwise,
                    reason: None,
                    successor: OnceLock::new(),
                    ..*self
                }
            }
            (Err(Error::NoEngine { reasons, .. }), Some(otherwise)) => {
                otherwise.0(device, &reasons)?
            }
            (Err(Error::NoEngine { .. }), None) => return Err(error),
            (Err(other), _) => return Err(other),
        };
        // If another thread was first, its choice stands.
        _ = self.successor.set(Box::new(successor));
        Ok(())
    }

    fn main(&self) -> &Choice {
        let current = self.current();
        &current.launches[current.main].choice
    }

    pub fn engine(&self) -> Engine {
        self.main().engine
    }

    pub fn reason(&self) -> &str {
        self.current().reason.as_ref().unwrap_or(&self.main().reason)
    }

    pub fn kernel(&self) -> String {
        let (main, Self { launches, scratch, .. }) = (self.main().kernel.name(), self.current());
        match launches.len() {
            1 => main,
            steps => format!("{main}{}, the largest of {steps} steps", scratch.holds),
        }
    }

    /// The least with which it runs.
    pub fn workspace_bytes(&self) -> usize {
        let Self { launches, scratch, .. } = self.current();
        scratch.in_workspace
            + launches.iter().map(|launch| launch.workspace_bytes).max().unwrap_or(0)
    }
}

impl Cached for Executable {
    /// It counts every kernel that it keeps alive, though the cache may have that on its own too.
    fn heap_bytes(&self) -> usize {
        let mut seen = HashSet::new();
        let choices = self.launches.iter().map(|launch| &launch.choice);
        let distinct = choices.filter(|choice| seen.insert(Arc::as_ptr(choice)));
        // The reason's parts are kept apart once more.
        let bytes =
            |it: &Arc<Choice>| size_of::<Choice>() + 2 * it.reason.len() + it.kernel.heap_bytes();
        size_of_val(&*self.launches) + distinct.map(bytes).sum::<usize>()
    }
}
