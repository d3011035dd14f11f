//! Compiles the kernels, if there is a compiler, and writes the catalogue of what was built.
//!
//! Both go in the folder `compiled` of `OUT_DIR`. The published crate carries a copy of that folder,
//! called `prebuilt`, and so needs no compiler unless architectures are asked for.

mod archive;
#[path = "../src/design.rs"]
#[allow(dead_code, reason = "the library uses the rest")]
mod design;
mod designs;
mod policy;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::SystemTime;
use std::{env, io, thread};

use cutensor_toolkit::{Architecture, Compiler, Cutlass, Source, Toolkit};

use archive::Listing;
use design::Design;
use policy::Trouble;

/// The oldest card that every accepted CUDA release compiles for.
const PORTABLE_CAPABILITY: u32 = 75;
const SOURCES: &str = "kernels";
const PREBUILT: &str = "prebuilt";

/// What was built, with which CUDA release, and why anything was left out.
#[derive(Default)]
struct Catalogue {
    modules: Vec<Listing>,
    cuda_release: Option<(u32, u32)>,
    shortfall: Option<String>,
}

fn main() -> io::Result<ExitCode> {
    println!("cargo::rerun-if-env-changed={}", policy::ARCHITECTURES);
    let list = env::var_os(policy::ARCHITECTURES).unwrap_or_default();
    let list = list.to_string_lossy();
    if Path::new(PREBUILT).is_dir() && list.is_empty() {
        println!("cargo::rerun-if-changed={PREBUILT}");
        println!("cargo::rustc-env=KERNELS_DIR={}", std::path::absolute(PREBUILT)?.display());
        return Ok(ExitCode::SUCCESS);
    }

    watch_inputs();
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let dir = out_dir.join("compiled");
    if dir.exists() {
        fs::remove_dir_all(&dir)?;
    }
    fs::create_dir(&dir)?;
    let Catalogue { modules, cuda_release, shortfall } = match build(&list, &out_dir, &dir) {
        Ok(catalogue) => catalogue,
        Err(Trouble::Skip(reason)) => Catalogue { shortfall: Some(reason), ..Catalogue::default() },
        Err(Trouble::Fail(cause)) => {
            eprintln!("error: {cause}");
            return Ok(ExitCode::FAILURE);
        }
    };
    let (archives, kernels): (String, String) =
        modules.into_iter().map(|module| (module.archive, module.kernels)).unzip();
    let code = format!(
        "pub const DICTIONARY_BYTES: u32 = {};\n\
         pub const CUDA_RELEASE: Option<(u32, u32)> = {cuda_release:?};\n\
         pub const SHORTFALL: Option<&str> = {shortfall:?};\n\
         {archives}\
         pub static KERNELS: &[Kernel] = &[\n{kernels}];\n",
        archive::DICTIONARY_BYTES,
    );
    println!("cargo::rustc-env=KERNELS_DIR={}", dir.display());
    fs::write(dir.join("built.rs"), code).map(|()| ExitCode::SUCCESS)
}

fn watch_inputs() {
    println!("cargo::rerun-if-changed={SOURCES}");
    for setting in cutensor_toolkit::SETTINGS {
        println!("cargo::rerun-if-env-changed={setting}");
    }
    // Cargo reruns a script that watches a missing file every time, so an empty and old marker
    // stands in until `cargo xtask setup` writes the real one. A read-only cache has neither.
    let wheels = cutensor_toolkit::wheels_marker(cutensor_toolkit::TOOLKIT_WHEELS);
    for marker in [wheels, cutensor_toolkit::compiler_choice()].into_iter().flatten() {
        let _ = marker.parent().map(fs::create_dir_all);
        let _ = File::create_new(&marker).and_then(|it| it.set_modified(SystemTime::UNIX_EPOCH));
        if marker.exists() {
            println!("cargo::rerun-if-changed={}", marker.display());
        }
    }
}

/// Builds for the architectures in `list`, into `dir`.
fn build(list: &str, out_dir: &Path, dir: &Path) -> Result<Catalogue, Trouble> {
    let requested = policy::requested_capabilities(list)?;
    let for_any_card = requested.is_none();
    let (cutlass, shortfall) = match find_cutlass() {
        Ok(cutlass) => (Some(cutlass), None),
        Err(Trouble::Skip(reason)) => (None, Some(reason)),
        Err(fatal) => return Err(fatal),
    };
    let compiler = find_compiler(out_dir)?;
    let capabilities = policy::capabilities(requested, |sm| compiler.toolkit().check_card(sm))?;

    let oldest = capabilities.iter().copied().fold(PORTABLE_CAPABILITY, u32::min);
    let with_source = |module: Vec<Design>| {
        let source = designs::source(&module, Path::new(SOURCES));
        if module[0].cutlass_math().is_none() {
            return Some((module, source));
        }
        let wanted = for_any_card || capabilities.iter().any(|&sm| module[0].runs_on(sm));
        cutlass.as_ref().filter(|_| wanted).map(|cutlass| (module, source.with_cutlass(cutlass)))
    };
    let jobs: Vec<_> = designs::modules(oldest).into_iter().filter_map(with_source).collect();
    let modules = in_parallel(&jobs, |(module, source)| {
        archive::build(&compiler, module, source, &capabilities, dir)
    });
    Ok(Catalogue {
        modules: modules.map_err(|error| Trouble::Fail(error.to_string()))?,
        cuda_release: Some(compiler.toolkit().release()),
        shortfall,
    })
}

fn find_compiler(out_dir: &Path) -> Result<Compiler, Trouble> {
    let toolkit = Toolkit::find()?;
    let setting = toolkit.setting();
    toolkit.check_release().map_err(|flaw| Trouble::unusable(setting, flaw))?;
    // Sandboxed package builds may write nowhere but OUT_DIR.
    let cache = match cutensor_toolkit::cache_dir() {
        Ok(dir) if File::create(dir.join("writable")).is_ok() => dir,
        Err(error @ cutensor_toolkit::Error::BadSetting { .. }) => return Err(error.into()),
        _ => out_dir.to_owned(),
    };
    let compiler = Compiler::new(toolkit, cache);
    let probe = Source::new(Path::new(SOURCES).join("probe.cu"));
    let Err(error) = compiler.ptx(&probe, Architecture::sm(PORTABLE_CAPABILITY)) else {
        return Ok(compiler);
    };
    Err(match compiler.toolkit().check_host_compiler() {
        Ok(()) => Trouble::unusable(setting, format_args!("{error}; run `cargo xtask setup`")),
        Err(flaw) => Trouble::unusable(setting, flaw),
    })
}

fn find_cutlass() -> Result<Cutlass, Trouble> {
    let cutlass = Cutlass::find()?;
    cutlass.check_version().map_err(|flaw| Trouble::unusable(cutlass.setting(), flaw))?;
    Ok(cutlass)
}

/// Maps `jobs` in order, on as many threads as Cargo was given, and stops at the first error.
fn in_parallel<J: Sync, R: Send, E: Send>(
    jobs: &[J],
    run: impl Fn(&J) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let mut results: Vec<_> = jobs.iter().map(|_| None).collect();
    let queue = Mutex::new(jobs.iter().zip(&mut results));
    let next = || queue.lock().expect("nothing panics with the lock held").next();
    let work = || {
        while let Some((job, result)) = next() {
            if result.insert(run(job)).is_err() {
                while next().is_some() {}
            }
        }
    };
    let threads = env::var("NUM_JOBS").ok().and_then(|count| count.parse().ok()).unwrap_or(1);
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    results.into_iter().flatten().collect()
}
