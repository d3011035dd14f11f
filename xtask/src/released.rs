//! The examples and the samples of each release, built against today's library and run.
//!
//! They are compiled against what the tests have built, as Cargo would build it all again for a
//! package outside the workspace.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo;

/// The commits that count as released.
const RELEASES: [&str; 1] = ["4f99afd"];

/// All that their examples and samples may name.
const CRATES: [&str; 6] =
    ["cutensor", "cutensor_sys", "gpu_sim_control", "ndarray", "approx", "fastrand"];

/// The crates with a stable interface.
const DOCUMENTED: [&str; 2] = ["cutensor/src", "cutensor-sys/src"];

pub fn test() -> Result<()> {
    let built = cargo::build_tests()?;
    let library = |name: &str| {
        let mut libraries =
            built.iter().filter(|it| it.path.extension().is_some_and(|it| it == "rlib"));
        let found = libraries
            .find(|it| it.name == name)
            .with_context(|| format!("{name} was not built"))?;
        anyhow::Ok(found.path.clone())
    };
    let libraries =
        CRATES.into_iter().map(|name| Ok((name, library(name)?))).collect::<Result<Vec<_>>>()?;
    for commit in RELEASES {
        eprintln!("The examples and samples of {commit}");
        let folder = tempfile::tempdir()?;
        let release = Release { commit, folder: folder.path(), libraries: &libraries };
        release.examples()?;
        release.samples()?;
    }
    Ok(())
}

struct Release<'a> {
    commit: &'a str,
    folder: &'a Path,
    libraries: &'a [(&'a str, PathBuf)],
}

impl Release<'_> {
    fn git(&self, arguments: &[&str]) -> Result<String> {
        let mut git = Command::new("git");
        cutensor_double::run(git.current_dir(cargo::workspace_root()).args(arguments))
            .with_context(|| format!("this stage needs the commit {} in the history", self.commit))
    }

    /// The name and the text of each of its files below `paths` that has this `ending`.
    fn files(&self, paths: &[&str], ending: &str) -> Result<Vec<(String, String)>> {
        let names = self.git(&[&["ls-tree", "-r", "--name-only", self.commit], paths].concat())?;
        let read = |name: &str| {
            Ok((name.to_owned(), self.git(&["show", &format!("{}:{name}", self.commit)])?))
        };
        names.lines().filter(|name| name.ends_with(ending)).map(read).collect()
    }

    /// `rustc` or `rustdoc` on `source`, which is saved under `name`.
    fn tool(&self, tool: &str, name: &str, source: &str) -> Result<Command> {
        let file = self.folder.join(name).with_extension("rs");
        fs::write(&file, source)?;
        let mut command = Command::new(tool);
        command.current_dir(self.folder).arg(file).args([
            "--edition=2024",
            "--cap-lints=allow",
            "-L.",
        ]);
        for (name, path) in self.libraries {
            command.arg(format!("--extern={name}={}", path.display()));
            command.arg("-L").arg(path.parent().context("a library is in no folder")?);
        }
        Ok(command)
    }

    fn examples(&self) -> Result<()> {
        let (common, examples): (Vec<_>, Vec<_>) = self
            .files(&["examples"], ".rs")?
            .into_iter()
            .partition(|(name, _)| name.contains("common"));
        cargo::run(self.tool("rustc", "common", &common[0].1)?.arg("--crate-type=lib"))?;
        for (path, source) in examples {
            let name = path.trim_start_matches("examples/").trim_end_matches(".rs");
            cargo::run(self.tool("rustc", name, &source)?.arg("--extern=common=libcommon.rlib"))?;
            cutensor_double::run(&mut Command::new(self.folder.join(name)))?;
        }
        Ok(())
    }

    /// Those of the manual, and those in the comments of the library.
    fn samples(&self) -> Result<()> {
        let comments = self.files(&DOCUMENTED, ".rs")?.into_iter().map(|(name, code)| {
            let lines = code.lines().map(str::trim_start);
            let lines = lines
                .map(|line| line.strip_prefix("///").or(line.strip_prefix("//!")).unwrap_or(""));
            (
                name,
                lines
                    .map(|line| line.strip_prefix(' ').unwrap_or(line))
                    .collect::<Vec<_>>()
                    .join("\n"),
            )
        });
        let mut modules = String::new();
        for (name, text) in self.files(&["README.md", "docs"], ".md")?.into_iter().chain(comments) {
            let name = name.replace(|character: char| !character.is_alphanumeric(), "_");
            writeln!(modules, "#[doc = {text:?}] mod {name} {{}}")?;
        }
        cargo::run(
            self.tool("rustdoc", "samples", &modules)?.args(["--test", "--test-args=--quiet"]),
        )
    }
}
