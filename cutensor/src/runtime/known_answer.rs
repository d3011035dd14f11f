//! Trying code on a problem with a known answer, before a card first runs it for a caller.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::{env, thread};

use super::Device;
use super::bench::Bench;
use super::chooser::Card;
use super::reference::on_the_cpu;
use crate::engine::{Listing, Planning, Refusal, Request, Trial};
use crate::memory::Stream;
use crate::problem::Task;
use crate::{Engine, Error, Result};

/// The environment variable that turns the trials off.
const SETTING: &str = "CUTENSOR_KNOWN_ANSWERS";

/// No scalar is one that a kernel could skip, and all keep small whole numbers exact.
const SCALARS: [f64; 3] = [2.0, -1.0, -2.0];

/// By the card's ordinal, the engine and the trial's name: what went wrong, if anything did.
type Faults = HashMap<(usize, Engine, String), Option<String>>;

fn faults() -> MutexGuard<'static, Faults> {
    static FAULTS: LazyLock<Mutex<Faults>> = LazyLock::new(Mutex::default);
    FAULTS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_enabled() -> Result<bool> {
    static ENABLED: LazyLock<Result<bool>> = LazyLock::new(|| match env::var_os(SETTING) {
        Some(value) if value == "off" => Ok(false),
        Some(value) if value != "on" && !value.is_empty() => Err(Error::Unavailable {
            detail: format!("{SETTING} is {value:?}, which is neither on nor off"),
        }),
        _ => Ok(true),
    });
    ENABLED.clone()
}

/// As [`fault`], unless the user has turned the trials off.
pub(super) fn fault_before_use(
    trial: &Trial,
    listing: &Listing,
    card: &Card,
    stream: &dyn Stream,
) -> Result<Option<String>> {
    if is_enabled()? { fault(trial, listing, card, stream) } else { Ok(None) }
}

/// What went wrong in `trial` on this card, if anything. It runs once in a process.
///
/// An error means that the trial could not be held, or that it has left the GPU unusable.
fn fault(
    trial: &Trial,
    listing: &Listing,
    card: &Card,
    stream: &dyn Stream,
) -> Result<Option<String>> {
    let key = (card.ordinal, listing.name, trial.name.clone());
    if let Some(fault) = faults().get(&key) {
        return Ok(fault.clone());
    }
    // A thread and a stream of its own keep it out of whatever the caller is capturing.
    let hold = || match run(&(trial.request)(), listing, &*stream.fork()?) {
        Ok(fault) => Ok(fault),
        Err(Refusal::Declined(reason)) => Ok(Some(format!("its trial was declined: {reason}"))),
        Err(Refusal::Rejected(error)) => Ok(Some(format!("its trial was refused: {error}"))),
        Err(Refusal::Failed(Error::Backend { detail, status })) => Err(Error::Backend {
            detail: format!("in the trial of {}, {detail}", trial.name),
            status,
        }),
        Err(Refusal::Failed(error)) => Err(error),
    };
    let fault = thread::scope(|scope| match thread::Builder::new().spawn_scoped(scope, hold) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(cause) => Err(Error::Unavailable {
            detail: format!("cannot start a thread to try {}: {cause}", trial.name),
        }),
    })?;
    faults().insert(key, fault.clone());
    Ok(fault)
}

fn run(
    request: &Request<Task>,
    listing: &Listing,
    stream: &dyn Stream,
) -> Result<Option<String>, Refusal> {
    let kernel = listing.planner()?.plan_task(request, Planning { stream, set_aside: &[] })?;
    let bench = Bench::new(request, SCALARS, kernel.workspace_bytes(), stream)?;
    let (actual, expected) = (bench.result_of(&*kernel)?, on_the_cpu(request, SCALARS)?);
    let wrong = actual.iter().zip(&expected).filter(|(actual, expected)| actual != expected);
    Ok(match wrong.count() {
        0 => None,
        wrong => Some(format!("it got {wrong} of {} known numbers wrong", expected.len())),
    })
}

impl Device {
    /// The engine and the name of each trial that this device has.
    pub(crate) fn trials(&self) -> Result<Vec<(Engine, String)>> {
        self.stream().bind()?;
        let planning = Planning { stream: self.stream(), set_aside: &[] };
        let of_engine = |listing: &Listing| {
            let (engine, trials) = (listing.name, listing.planner().map(|it| it.trials(planning)));
            trials.into_iter().flatten().map(move |trial| (engine, trial.name))
        };
        Ok(self.chooser().listings().iter().flat_map(of_engine).collect())
    }

    /// The engine, the name and the fault of each trial that this card has failed so far.
    pub(crate) fn failed_trials(&self) -> Vec<(Engine, String, String)> {
        let own = self.chooser().card.as_ref().map(|card| card.ordinal);
        let faults = faults();
        let on_this_card = faults.iter().filter(|((ordinal, ..), _)| Some(*ordinal) == own);
        on_this_card
            .filter_map(|((_, engine, name), fault)| Some((*engine, name.clone(), fault.clone()?)))
            .collect()
    }

    /// Holds one of the [`trials`](Self::trials), and tells what went wrong in it, if anything.
    pub(crate) fn hold_trial(&self, engine: Engine, name: &str) -> Result<Option<String>> {
        self.stream().bind()?;
        let (chooser, planning) =
            (self.chooser(), Planning { stream: self.stream(), set_aside: &[] });
        let trial =
            chooser.planner(engine)?.trials(planning).into_iter().find(|trial| trial.name == name);
        let listing = chooser.listings().iter().find(|listing| listing.name == engine);
        let (Some(trial), Some(listing), Some(card)) = (trial, listing, &chooser.card) else {
            return Err(Error::Unsupported { detail: format!("{engine} has no trial of {name}") });
        };
        fault(&trial, listing, card, self.stream())
    }
}
