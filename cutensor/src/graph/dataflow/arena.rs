//! Fitting the intermediates into one allocation.
//!
//! The arena is a stack at each end. A tree that is walked depth first, with each node at the other
//! end from its children, only ever frees the top of a stack, so no byte is lost to gaps. Small steps
//! that share launches leave that order, so their results go to a pool after the stacks.

use std::collections::HashMap;

use super::{Assignment, Home, Stage, Value};

/// The order in which assignments run.
#[derive(Clone, Copy)]
pub(super) struct Schedule<'a> {
    pub assignments: &'a [&'a Assignment],
    /// How many of them run once, before those of each slice.
    pub setup: usize,
    pub stages: &'a [Stage],
    pub shares_launches: bool,
}

/// Gives each intermediate its offset, and returns the size of the arena.
///
/// `sides` says which end each value goes to. Any choice is safe.
pub(super) fn place(values: &mut [Value], sides: &[bool], schedule: Schedule<'_>) -> usize {
    let (mut last_read, mut is_pooled) = (vec![0; values.len()], vec![false; values.len()]);
    for (time, assignment) in schedule.assignments.iter().enumerate() {
        for &input in &assignment.inputs {
            let for_every_slice = time >= schedule.setup && !values[input].varies;
            last_read[input] = if for_every_slice { usize::MAX } else { time };
        }
        is_pooled[assignment.target] = schedule.shares_launches && assignment.is_small(values);
    }

    // How far each value reaches from its end of the stacks.
    let mut depths = vec![0_usize; values.len()];
    let mut stacks = [Vec::new(), Vec::new()];
    let mut size = 0;
    for (time, &&Assignment { target, .. }) in schedule.assignments.iter().enumerate() {
        let heights = stacks.each_mut().map(|stack: &mut Vec<usize>| {
            while stack.pop_if(|&mut top| last_read[top] < time).is_some() {}
            stack.last().map_or(0, |&top| depths[top])
        });
        let side = usize::from(sides[target]);
        let is_stacked = matches!(values[target].home, Home::Arena(_)) && !is_pooled[target];
        // A step in place keeps its room.
        if !is_stacked || stacks[side].last() == Some(&target) {
            continue;
        }
        depths[target] = heights[side].saturating_add(values[target].bytes);
        stacks[side].push(target);
        size = depths[target].saturating_add(heights[1 - side]).max(size);
    }

    for (number, value) in values.iter_mut().enumerate().filter(|(number, _)| !is_pooled[*number]) {
        if let Home::Arena(offset) = &mut value.home {
            *offset =
                if sides[number] { size - depths[number] } else { depths[number] - value.bytes };
        }
    }
    if schedule.shares_launches {
        pool(values, schedule, &last_read, &is_pooled, size)
    } else {
        size
    }
}

/// Places the pooled values from the offset `end` on, and returns where they end.
///
/// A value's room is a power of two. It is free again after the stage that reads it last, or at once
/// for the rest of a sequence that both made it and read it last.
fn pool(
    values: &mut [Value],
    schedule: Schedule<'_>,
    last_read: &[usize],
    is_pooled: &[bool],
    mut end: usize,
) -> usize {
    /// The offsets of the free rooms of each size.
    type Rooms = HashMap<usize, Vec<usize>>;

    let (mut free, mut made_at) = (Rooms::new(), vec![0; values.len()]);
    for Stage { assignments, sequences } in schedule.stages {
        let (mut freed, mut first) = (Vec::new(), assignments.start);
        for &length in if sequences.is_empty() { &[1][..] } else { sequences } {
            let mut own = Rooms::new();
            for time in first..first + length {
                let Assignment { inputs, target, .. } = schedule.assignments[time];
                made_at[*target] = time;
                if let (true, Value { home: Home::Arena(offset), bytes, .. }) =
                    (is_pooled[*target], &mut values[*target])
                {
                    let room = bytes.next_power_of_two();
                    let take = |rooms: &mut Rooms| rooms.get_mut(&room)?.pop();
                    let reused = take(&mut own).or_else(|| take(&mut free));
                    *offset = reused.unwrap_or(end);
                    end = end.saturating_add(if reused.is_some() { 0 } else { room });
                }
                for &input in inputs.iter().filter(|&&it| is_pooled[it] && last_read[it] == time) {
                    let Value { home: Home::Arena(offset), bytes, .. } = values[input] else {
                        continue;
                    };
                    match made_at[input] >= first {
                        true => own.entry(bytes.next_power_of_two()).or_default().push(offset),
                        false => freed.push((bytes.next_power_of_two(), vec![offset])),
                    }
                }
            }
            freed.extend(own);
            first += length;
        }
        freed.into_iter().for_each(|(room, offsets)| free.entry(room).or_default().extend(offsets));
    }
    end
}
