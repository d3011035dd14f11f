//! A temporary folder of faked libraries, and searches that see nothing but it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use cutensor_double::run;

use crate::probe;

/// The folder of the sandbox that the system's loader searches.
pub const SYSTEM: &str = "system";

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Result<Self> {
        Ok(Self(tempfile::tempdir()?))
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn write(&self, file: &str, text: &str) -> Result<PathBuf> {
        let path = self.path(file);
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        fs::write(&path, text)?;
        Ok(path)
    }

    /// Compiles C into the shared library `file`, linked to the sandbox's libraries `needs`.
    /// Its symbols get a version named after it, as in NVIDIA's libraries.
    pub fn library(&self, file: &str, source: &str, needs: &[&str]) -> Result<()> {
        let name = file.rsplit('/').next().unwrap_or(file);
        let mut compiler = Command::new(env::var_os("CUTENSOR_TEST_CC").unwrap_or("cc".into()));
        if !name.ends_with(".dll") {
            let versions = self.write("versions.map", &format!("{name} {{ global: *; }};"))?;
            compiler.arg(format!("-Wl,-soname,{name},--no-as-needed"));
            compiler.arg(format!("-Wl,--version-script,{}", versions.display()));
        }
        run(compiler
            .args(["-shared", "-fPIC"])
            .arg(self.write("library.c", source)?)
            .args(needs.iter().map(|library| self.path(library)))
            .arg("-o")
            .arg(self.write(file, "")?))
        .map(drop)
    }

    /// A library that reports these version numbers, and exports every symbol of both generations.
    pub fn cutensor(&self, file: &str, version: u32, cuda: u32, needs: &[&str]) -> Result<()> {
        self.library(file, &cutensor_source(version, cuda), needs)
    }

    /// Stand-ins on the loader's path for what `file` imports from the libraries whose names start
    /// with one of `stems`, which are too large to fetch.
    pub fn stub_imports(&self, file: &Path, stems: &[&str]) -> Result<()> {
        let imports = run(Command::new("nm").args(["--dynamic", "--undefined-only"]).arg(file))?;
        let mut sources = BTreeMap::<&str, String>::new();
        for (function, library) in
            imports.split_whitespace().filter_map(|word| word.split_once('@'))
        {
            if stems.iter().any(|stem| library.starts_with(stem)) {
                writeln!(sources.entry(library).or_default(), "int {function}() {{ return 1; }}")?;
            }
        }
        sources
            .iter()
            .try_for_each(|(name, source)| self.library(&format!("{SYSTEM}/{name}"), source, &[]))
    }

    /// A driver that supports this version of CUDA.
    pub fn driver(&self, cuda: u32) -> Result<()> {
        self.library(&format!("{SYSTEM}/libcuda.so.1"), &driver_source(cuda), &[])
    }

    /// Searches with only these variables set. In their values and in the report, `~` is the sandbox.
    pub fn find(&self, variables: &[(&str, &str)]) -> Result<Report> {
        self.find_with(probe::ARGUMENT, variables)
    }

    /// As [`find`](Self::find), with the probe that `argument` selects.
    pub fn find_with(&self, argument: &str, variables: &[(&str, &str)]) -> Result<Report> {
        let root = self.0.path().to_str().context("the temporary folder is not Unicode")?;
        let probe = env::var_os(probe::SETTING).unwrap_or(env::current_exe()?.into());
        let text = run(Command::new(probe)
            .arg(argument)
            .current_dir(root)
            .env_clear()
            .env("LD_LIBRARY_PATH", self.path(SYSTEM))
            .envs(variables.iter().map(|(name, value)| (name, value.replace('~', root)))))?;
        // Wine's drive Z is the root of the file system.
        Ok(Report(text.replace('\\', "/").replace("Z:/", "/").replace(root, "~")))
    }
}

pub fn driver_source(cuda: u32) -> String {
    format!("int cuDriverGetVersion(int *out) {{ *out = {cuda}; return 0; }}")
}

pub fn cutensor_source(version: u32, cuda: u32) -> String {
    let mut source = format!(
        "__SIZE_TYPE__ cutensorGetVersion() {{ return {version}; }}\n\
         __SIZE_TYPE__ cutensorGetCudartVersion() {{ return {cuda}; }}\n\
         const char *cutensorGetErrorString() {{ return \"\"; }}\n"
    );
    let bindings =
        [include_str!("../../src/generated/v1.rs"), include_str!("../../src/generated/v2.rs")];
    let signatures = bindings.into_iter().flat_map(str::lines);
    for alias in signatures.filter_map(|line| line.strip_prefix("    pub type ")) {
        let name = alias.split(' ').next().unwrap_or(alias);
        if !source.contains(&format!("{name}()")) {
            writeln!(source, "__attribute__((aligned(8))) int {name}() {{ return 0; }}").unwrap();
        }
    }
    source
}

/// What the probe printed.
#[derive(Debug)]
pub struct Report(pub String);

impl Report {
    /// The values of the lines that start with `key`.
    pub fn all(&self, key: &str) -> Vec<&str> {
        self.0
            .lines()
            .filter_map(|line| line.trim().strip_prefix(key)?.strip_prefix(": "))
            .collect()
    }

    /// The value of the one line that starts with `key`: a fact, or a place that was tried.
    #[track_caller]
    pub fn get(&self, key: &str) -> &str {
        match self.all(key)[..] {
            [value] => value,
            _ => panic!("expected one line about {key} in:\n{}", self.0),
        }
    }
}
