//! Block-sparse contractions, as one dense plan for each shape of a pair of blocks.
//!
//! One worker adds up a block of D, in the order of its pairs, and workers take the dearest blocks
//! first. A block that would keep the others waiting is done beforehand by all of them together. A dense
//! plan gives the same bits on any number of threads, so this choice changes no result.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cutensor_core::{A, B, BlockLayout, C, D, ElementType, GroupedProblem, Problem};
use hashbrown::HashMap;
use num_complex::Complex64;

use crate::arithmetic::Dense;
use crate::cost::{CALL_CYCLES, WRITTEN_BYTES_PER_CYCLE};
use crate::memory::{LINE, held};
use crate::routine::{Arguments, Needs, Routine};
use crate::{InstructionSet, Plan, threads};

/// A task has at least this much work, so that taking it costs little.
const TASK_CYCLES: f64 = 10_000.0;

#[derive(Debug)]
pub(crate) struct Grouped {
    set: InstructionSet,
    element: ElementType,
    plans: Vec<Plan>,
    products: Vec<BlockProduct>,
    sums: Vec<Sum>,
    /// The dearest first.
    tasks: Vec<Task>,
    needs: Needs,
    /// The plan that takes longest, which is the one to make use of more scratch memory.
    dearest: Option<usize>,
}

#[derive(Debug)]
struct BlockProduct {
    plan: usize,
    /// In A and B, in bytes.
    offsets: [usize; 2],
}

/// A block of D.
#[derive(Debug)]
struct Sum {
    elements: Range<usize>,
    products: Range<usize>,
}

/// Neighbouring blocks of D, which tend to read the same blocks of an input.
#[derive(Debug)]
struct Task {
    sums: Range<usize>,
    cycles: f64,
    /// The time of those products that more than one thread can work on.
    divisible_cycles: f64,
}

impl Grouped {
    pub fn new(problem: &GroupedProblem, set: InstructionSet, scratch_limit: usize) -> Self {
        let (matching, size) = (&problem.matching, problem.element.size());
        let shapes = [A, B].map(|slot| shape_numbers(matching.layout(slot)));
        let (mut numbers, mut plans) = (HashMap::new(), Vec::<Plan>::new());
        let mut products = Vec::with_capacity(matching.pair_count());
        let (mut sums, mut tasks) = (Vec::new(), Vec::<Task>::new());
        for (block, pairs) in matching.sums() {
            let (elements, first) = (matching.layout(D).range(block), products.len());
            let cleared = if pairs.is_empty() { elements.len() * size } else { 0 };
            let (mut cycles, mut divisible_cycles) =
                (cleared as f64 / WRITTEN_BYTES_PER_CYCLE, 0.0);
            for &pair in pairs {
                let shape = [A, B].map(|slot| shapes[slot][pair[slot] as usize]);
                let plan = *numbers.entry(shape).or_insert_with(|| {
                    let product = Problem::Contraction(problem.product(block, pair));
                    plans.push(Plan::new(&product, set, scratch_limit));
                    plans.len() - 1
                });
                let needs = plans[plan].needs();
                cycles += CALL_CYCLES + needs.cycles;
                divisible_cycles += if needs.is_divisible() { needs.cycles } else { 0.0 };
                let start = |slot: usize| matching.layout(slot).range(pair[slot] as usize).start;
                products.push(BlockProduct { plan, offsets: [A, B].map(|it| start(it) * size) });
            }
            match tasks.last_mut() {
                Some(task) if task.cycles.max(cycles) < TASK_CYCLES => {
                    (task.sums.end, task.cycles) = (task.sums.end + 1, task.cycles + cycles);
                }
                _ => {
                    tasks.push(Task { sums: sums.len()..sums.len() + 1, cycles, divisible_cycles })
                }
            }
            sums.push(Sum { elements, products: first..products.len() });
        }
        tasks.sort_by(|x, y| y.cycles.total_cmp(&x.cycles));

        let most = |of: fn(&Plan) -> usize| plans.iter().map(of).max().unwrap_or(0);
        let needs = Needs {
            shared_bytes: 0,
            bytes_per_worker: most(Plan::least_scratch_bytes).next_multiple_of(LINE),
            tasks: tasks.len().max(most(|plan| plan.needs().tasks)),
            cycles: tasks.iter().map(|task| task.cycles).sum(),
        };
        let dearest = (0..plans.len()).max_by_key(|&plan| plans[plan].needs().cycles as u64);
        Self { set, element: problem.element, plans, products, sums, tasks, needs, dearest }
    }

    /// Whether all `workers` should do `task` together. Taken alone it would be over half of one
    /// worker's share, and its products are large enough to divide.
    fn is_shared(&self, task: &Task, workers: usize) -> bool {
        workers > 1 && task.divisible_cycles > self.needs.cycles / (2 * workers) as f64
    }

    /// The estimated time of a run, over that of an even split of the work.
    #[cfg(test)]
    pub fn imbalance(&self, workers: usize) -> f64 {
        let (mut together, mut alone) = (0.0, vec![0.0_f64; workers]);
        for task in &self.tasks {
            if self.is_shared(task, workers) {
                together += task.divisible_cycles / workers as f64;
                together += task.cycles - task.divisible_cycles;
            } else {
                *alone.iter_mut().min_by(|x, y| x.total_cmp(y)).unwrap() += task.cycles;
            }
        }
        (together + alone.into_iter().fold(0.0, f64::max)) * workers as f64 / self.needs.cycles
    }

    /// Does `task` with the workers and the scratch memory of `arguments`.
    ///
    /// # Safety
    ///
    /// As for [`Routine::run`], and nothing else touches the task's blocks of D.
    unsafe fn run_task(&self, task: &Task, arguments: &Arguments) {
        let (pointers, [alpha, beta, _]) = (arguments.pointers, arguments.scalars);
        for Sum { elements, products } in &self.sums[task.sums.clone()] {
            let d = pointers[D] + elements.start * self.element.size();
            let mut product_arguments = Arguments { scalars: [alpha, beta, beta], ..*arguments };
            product_arguments.pointers[C..=D].fill(d);
            for BlockProduct { plan, offsets } in &self.products[products.clone()] {
                let plan = &self.plans[*plan];
                product_arguments.pointers[A] = pointers[A] + offsets[A];
                product_arguments.pointers[B] = pointers[B] + offsets[B];
                product_arguments.workers = plan.workers_up_to(arguments.workers);
                // SAFETY: the plan is for blocks of these shapes, and each worker has at least the
                // scratch memory that the plan needs for one.
                unsafe { plan.routine().run(&product_arguments) };
                product_arguments.scalars[1] = Complex64::ONE;
            }
            if products.is_empty() {
                let block = Dense { set: self.set, element: self.element, length: elements.len() };
                // SAFETY: `d` is the start of that block.
                unsafe {
                    match beta {
                        Complex64::ZERO => {
                            d.span::<u8>(block.bytes()).write_bytes(0, block.bytes())
                        }
                        _ => _ = block.scale(d, beta, d),
                    }
                }
            }
        }
    }
}

/// A number for each block, which is the same for blocks of the same shape.
fn shape_numbers(layout: &BlockLayout) -> Vec<u32> {
    let mut numbers = HashMap::new();
    let number = |block| {
        let next = numbers.len() as u32;
        *numbers.entry(layout.extents(block)).or_insert(next)
    };
    (0..layout.count()).map(number).collect()
}

impl Routine for Grouped {
    fn name(&self) -> String {
        let dearest =
            self.dearest.map(|plan| format!(", the dearest by {}", self.plans[plan].name()));
        let (products, shapes) = (self.products.len(), self.plans.len());
        format!("grouped, {products} products of {shapes} shapes{}", dearest.unwrap_or_default())
    }

    fn needs(&self) -> Needs {
        self.needs
    }

    fn useful_bytes(&self, workers: usize) -> usize {
        let dearest = self.dearest.map_or(0, |plan| self.plans[plan].scratch_bytes());
        self.needs.bytes(workers).max(dearest)
    }

    fn heap_bytes(&self) -> usize {
        let tables =
            held(&self.plans) + held(&self.products) + held(&self.sums) + held(&self.tasks);
        tables + self.plans.iter().map(Plan::heap_bytes).sum::<usize>()
    }

    unsafe fn run(&self, arguments: &Arguments) {
        let Arguments { workers, scratch, scratch_bytes, .. } = *arguments;
        let mut shared = 0;
        let dear = |task: &&Task| task.cycles > self.needs.cycles / (2 * workers) as f64;
        for task in self.tasks.iter().take_while(dear).filter(|task| self.is_shared(task, workers))
        {
            // SAFETY: the caller guarantees the arguments, and no other task is running.
            unsafe { self.run_task(task, arguments) };
            shared += 1;
        }

        let (next, bytes) = (AtomicUsize::new(0), scratch_bytes / workers / LINE * LINE);
        threads::share(workers.min(self.tasks.len() - shared), &|worker| {
            let scratch = scratch.buffer(worker, bytes);
            let alone = Arguments { workers: 1, scratch, scratch_bytes: bytes, ..*arguments };
            while let Some(task) = self.tasks.get(next.fetch_add(1, Relaxed)) {
                if !self.is_shared(task, workers) {
                    // SAFETY: each task is taken once, no two have a block of D in common, and each
                    // worker has its own scratch memory.
                    unsafe { self.run_task(task, &alone) };
                }
            }
        });
    }
}
