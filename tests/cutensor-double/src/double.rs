//! The versions that the double stands in for, and their compilation into the per-user cache.

use std::fmt;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{RELEASES, Release, run};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/cpp");
const SIMULATOR_HEADERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../gpu-sim/include");

/// A stand-in for one version of cuTENSOR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Double {
    /// Its major, minor and patch version.
    pub version: [usize; 3],
}

/// Every minor version of 1.x, the first and the newest 2.x, and 2.3.0 for its known faults.
pub const DOUBLES: [Double; 8] = [
    Double { version: [1, 3, 0] },
    Double { version: [1, 4, 0] },
    Double { version: [1, 5, 0] },
    Double { version: [1, 6, 2] },
    Double { version: [1, 7, 0] },
    Double { version: [2, 0, 2] },
    Double { version: [2, 3, 0] },
    Double { version: [2, 9, 0] },
];

impl Double {
    /// Compiles the library unless it is cached, and returns its file.
    ///
    /// A version that is not among the [`RELEASES`] takes the next one's header, and leaves out the
    /// symbols that came later.
    pub fn build(&self) -> Result<PathBuf> {
        let [major, minor, patch] = self.version;
        let header = RELEASES.into_iter().find(|release| release.version >= self.version);
        let cache = Cache::open()?;
        cache.make(&format!("libcutensor.so.{self}"), || {
            let mut command = compiler(header.context("no pinned release is that new")?)?;
            command
                .arg(format!("-DVERSION={}", major * 10_000 + minor * 100 + patch))
                .args([source("api/common.cpp"), source(&format!("api/v{major}.cpp"))])
                .args((self.version >= [2, 3, 0]).then(|| source("api/block_sparse.cpp")))
                .args(cache.model()?)
                .arg(format!("-Wl,--version-script,{}", source("exports.map").display()))
                .args(["-shared", "-Wl,--no-undefined", "-ldl"]);
            Ok(command)
        })
    }
}

impl fmt::Display for Double {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&crate::dotted(self.version))
    }
}

/// Compiles a stand-in for the little of cuBLAS that the GPU comparison calls, and returns its folder.
pub fn build_cublas() -> Result<PathBuf> {
    let cache = Cache::open()?;
    fs::create_dir_all(cache.folder.join("cublas"))?;
    cache.make("cublas/libcublas.so.13", || {
        let mut command = compiler(newest()?)?;
        command.arg(source("cublas/gemm.cpp")).args(cache.model()?);
        command.args(["-shared", "-Wl,--no-undefined,-Bsymbolic", "-ldl"]);
        Ok(command)
    })?;
    Ok(cache.folder.join("cublas"))
}

/// Compiles the program that tests the double's own rules.
pub fn build_rules_test() -> Result<PathBuf> {
    let cache = Cache::open()?;
    cache.make("rules", || {
        let mut command = compiler(newest()?)?;
        command.arg(source("tests/rules.cpp")).args(cache.model()?).arg("-ldl");
        Ok(command)
    })
}

/// The folder of the cache for the sources as they are now, locked against other builds.
pub(crate) struct Cache {
    pub folder: PathBuf,
    _lock: File,
}

impl Cache {
    pub fn open() -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        (RELEASES.map(|release| release.pin), include_str!("double.rs")).hash(&mut hasher);
        for file in [files(Path::new(SOURCES))?, files(Path::new(SIMULATOR_HEADERS))?].concat() {
            fs::read(file)?.hash(&mut hasher);
        }
        let folder =
            cutensor_toolkit::cache_dir()?.join(format!("doubles/{:016x}", hasher.finish()));
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join("lock"))?;
        lock.lock()?;
        Ok(Self { folder, _lock: lock })
    }

    /// The file called `name`, which the compiler's `command` writes if it is missing.
    pub fn make(&self, name: &str, command: impl FnOnce() -> Result<Command>) -> Result<PathBuf> {
        let file = self.folder.join(name);
        if !file.exists() {
            // An interrupted build must never pass for a finished one.
            let partial = self.folder.join(format!("{name}.partial"));
            run(command()?.arg("-o").arg(&partial))?;
            fs::rename(partial, &file)?;
        }
        Ok(file)
    }

    /// The objects that all versions share. No value that they use differs between headers.
    pub fn model(&self) -> Result<Vec<PathBuf>> {
        let mut sources = files(&source("model"))?;
        sources.retain(|file| file.extension().is_some_and(|extension| extension == "cpp"));
        let object = |file: &PathBuf| {
            let name = file.file_stem().unwrap_or_default().display();
            self.make(&format!("{name}.o"), || {
                let mut command = compiler(newest()?)?;
                command.args(["-O2", "-c"]).arg(file);
                Ok(command)
            })
        };
        sources.iter().map(object).collect()
    }
}

pub(crate) fn compiler(header: Release) -> Result<Command> {
    let mut command = header.compiler()?;
    command.args(["-fPIC", "-Wall", "-Wextra", "-Werror", "-Wno-deprecated-declarations"]);
    command.arg("-I").arg(SIMULATOR_HEADERS);
    Ok(command)
}

pub(crate) fn newest() -> Result<Release> {
    Release::newest(2).context("no release of 2.x is pinned")
}

pub(crate) fn source(relative: &str) -> PathBuf {
    Path::new(SOURCES).join(relative)
}

/// Every file below `folder`, in order of name.
fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        let path = entry?.path();
        found.extend(if path.is_dir() { files(&path)? } else { vec![path] });
    }
    found.sort();
    Ok(found)
}
