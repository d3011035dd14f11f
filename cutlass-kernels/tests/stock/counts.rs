//! What can be counted in a kernel's machine code. None of it is a time.

use std::collections::{HashSet, VecDeque};
use std::ops::RangeInclusive;

use crate::listing::Instruction;

#[derive(Clone, Copy, Debug)]
pub struct Counts {
    /// The stalls of the main loop, for each multiplying instruction in it. No warp can issue it in
    /// fewer cycles. Waits for memory and at barriers are not among them.
    pub issue_cycles: f64,
    /// The accesses to local memory in the main loop.
    pub spills: usize,
    /// On one multiprocessor.
    pub resident_warps: u32,
    /// For one thread and one tile.
    pub epilogue_instructions: usize,
}

/// What a block takes of a multiprocessor.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub threads: u32,
    pub registers: u32,
    pub shared_bytes: u32,
}

impl Counts {
    /// `multiplier` is the opcode that multiplies, and `sum_bytes` the size of one thread's sums.
    pub fn new(
        code: &[Instruction<'_>],
        multiplier: &str,
        sum_bytes: usize,
        block: Block,
        capability: u32,
    ) -> Option<Self> {
        let range = main_loop(code, multiplier)?;
        let body = &code[range.clone()];
        let stalls: u32 = body.iter().map(|instruction| instruction.stall.max(1)).sum();
        Some(Self {
            issue_cycles: f64::from(stalls) / count(body, multiplier) as f64,
            spills: count(body, "LDL") + count(body, "STL"),
            resident_warps: block.resident_warps(capability),
            epilogue_instructions: shortest_epilogue(code, *range.end(), sum_bytes)?,
        })
    }
}

fn count(code: &[Instruction<'_>], pattern: &str) -> usize {
    code.iter().filter(|instruction| instruction.is(pattern)).count()
}

fn position(code: &[Instruction<'_>], address: u64) -> Option<usize> {
    code.binary_search_by_key(&address, |instruction| instruction.address).ok()
}

/// Of the innermost loops that multiply, the one that does so most often.
fn main_loop(code: &[Instruction<'_>], multiplier: &str) -> Option<RangeInclusive<usize>> {
    let closed_by = |(end, last): (usize, &Instruction<'_>)| {
        let start = position(code, last.target()?).filter(|&start| start < end)?;
        // A plain jump back only returns from a wait that was moved out of line.
        let repeats = last.falls_through() || code[end - 1].is("CALL");
        let work = count(&code[start..end], multiplier);
        (repeats && work > 0).then_some((start, end, work))
    };
    let loops: Vec<_> = code.iter().enumerate().filter_map(closed_by).collect();
    let is_innermost = |outer: &&(usize, usize, usize)| {
        !loops.iter().any(|inner| inner != *outer && outer.0 <= inner.0 && inner.1 <= outer.1)
    };
    let busiest_then_shortest =
        |&&(start, end, work): &&(usize, usize, usize)| (work, usize::MAX - (end - start));
    let &(start, end, _) = loops.iter().filter(is_innermost).max_by_key(busiest_then_shortest)?;
    Some(start..=end)
}

/// The fewest instructions after the one at `start` that write `bytes` to shared memory if it stages
/// them, and to global memory unless TMA does that. Any branch may be taken, so this is the path for a
/// plain product into an aligned output: no C, no scalar and no activation.
fn shortest_epilogue(code: &[Instruction<'_>], start: usize, bytes: usize) -> Option<usize> {
    let to_store = if count(code, "UTMASTG") > 0 { 0 } else { bytes };
    let to_stage = if count(code, "STS") > 0 { bytes } else { 0 };
    let mut seen = HashSet::new();
    let mut queue = VecDeque::from([(0, start + 1, to_stage, to_store)]);
    while let Some((length, at, to_stage, to_store)) = queue.pop_front() {
        if (to_stage, to_store) == (0, 0) {
            return Some(length);
        }
        let Some(instruction) = code.get(at).filter(|_| seen.insert((at, to_stage, to_store)))
        else {
            continue;
        };
        let moved = |opcode| if instruction.is(opcode) { instruction.bytes() } else { 0 };
        let (to_stage, to_store) =
            (to_stage.saturating_sub(moved("STS")), to_store.saturating_sub(moved("STG")));
        queue.extend(successors(code, at).map(|next| (length + 1, next, to_stage, to_store)));
    }
    None
}

fn successors(code: &[Instruction<'_>], at: usize) -> impl Iterator<Item = usize> {
    // The listing lacks the table of an indexed jump. Its cases meet again before the next store.
    let cases = code[at + 1..].iter().take_while(move |next| code[at].is("BRX") && !next.is("STG"));
    let jumps = cases.filter(|case| case.is("BRA")).chain([&code[at]]);
    let targets = jumps.filter_map(|jump| position(code, jump.target()?));
    targets.chain(code[at].falls_through().then_some(at + 1))
}

impl Block {
    /// By the rules of NVIDIA's occupancy calculator.
    fn resident_warps(self, capability: u32) -> u32 {
        let (shared_kib, reserved_bytes, most_warps) = match capability {
            75 => (64, 0, 32),
            80 => (164, 1024, 64),
            90 | 100 => (228, 1024, 64),
            _ => (100, 1024, 48),
        };
        let warps = self.threads.div_ceil(32);
        // Each of four schedulers has its own registers.
        let by_registers = 4 * (16_384 / (32 * self.registers.next_multiple_of(8)));
        let by_shared =
            (shared_kib << 10) / (self.shared_bytes + reserved_bytes).next_multiple_of(128);
        warps * by_shared.min(by_registers.min(most_warps) / warps)
    }
}
