//! NVIDIA's own libraries and headers, which `cargo xtask test` installs.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result};
use cutensor_double::{RELEASES, Release, run};
use cutensor_sys::{v1, v2};
use libtest_mimic::Trial;

use crate::sandbox::{Report, SYSTEM, Sandbox};

type Test = fn(Release) -> Result<()>;

pub fn trials() -> Vec<Trial> {
    let tests: [(&str, Test); 4] = [
        ("reports_its_version", reports_its_version),
        ("has_the_symbols_of_its_header", has_the_symbols_of_its_header),
        ("fails_cleanly_without_a_driver", fails_cleanly_without_a_driver),
        ("agrees_with_the_generated_types", agrees_with_the_generated_types),
    ];
    let cases = RELEASES.into_iter().flat_map(|release| tests.map(|test| (release, test)));
    cases
        .map(|(release, (name, test))| {
            let installed = release.is_installed();
            crate::trial(format!("{}::{name}", release.name()), installed, move || test(release))
        })
        .collect()
}

/// Finds the release's newest build, beside a driver that has no functions and empty stand-ins for
/// those of cuBLASLt, which is too large to fetch.
fn load(release: Release) -> Result<Report> {
    let root = release.root()?;
    let name = format!("libcutensor.so.{}", release.version[0]);
    let file = ["lib", "lib/11"].map(|folder| root.join(folder).join(&name));
    let file = file.iter().find(|file| file.exists()).context("the wheel has no library")?;

    let sandbox = Sandbox::new()?;
    sandbox.library(&format!("{SYSTEM}/libcuda.so.1"), "", &[])?;
    sandbox.stub_imports(file, &["libcublasLt"])?;
    let report = sandbox.find(&[("CUTENSOR_ROOT", &root.to_string_lossy())])?;
    assert_eq!(std::path::Path::new(report.get("path")), file);
    Ok(report)
}

fn reports_its_version(release: Release) -> Result<()> {
    let report = load(release)?;
    let [major, minor, patch] = release.version;
    assert_eq!(report.get("version"), format!("{major}.{minor}.{patch}"));
    assert_eq!(report.get("generation"), major.to_string());
    let cuda = release.pin.strip_prefix("cutensor-cu").map_or("11", |rest| &rest[..2]);
    assert!(report.get("cuda").starts_with(cuda), "{report:?}");
    Ok(())
}

/// The table has exactly what the header declares, so no symbol is missed and no gate is early or late.
fn has_the_symbols_of_its_header(release: Release) -> Result<()> {
    let header = release.root()?.join("include/cutensor.h");
    let code = run(release.compiler()?.args(["-E", "-P", "-x", "c++"]).arg(header))?;
    let is_part_of_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let declared: BTreeSet<&str> = code
        .split_inclusive(|c| !is_part_of_name(c))
        .filter(|word| {
            let function = word.starts_with("cutensor") && word.ends_with(['(', '\n']);
            function || word.starts_with("CUTENSOR_COMPUTE_DESC_")
        })
        .map(|word| word.trim_end_matches(|c| !is_part_of_name(c)))
        .filter(|name| !name.ends_with("_t"))
        .collect();
    let report = load(release)?;
    assert_eq!(BTreeSet::from_iter(report.all("has")), declared);
    assert!(report.all("lacks").iter().all(|reason| reason.contains(" needs ")), "{report:?}");
    Ok(())
}

fn fails_cleanly_without_a_driver(release: Release) -> Result<()> {
    let ways = if release.version[..2] == [1, 7] { 2 } else { 1 };
    assert_eq!(load(release)?.all("handle"), vec!["CUTENSOR_STATUS_CUDA_ERROR"; ways]);
    Ok(())
}

macro_rules! layouts {
    ($module:ident: $($name:ident),*) => {
        vec![$((stringify!($name), size_of::<$module::$name>(), align_of::<$module::$name>())),*]
    };
}

/// The bindings come from the newest header of each generation, and have to hold for the others.
fn agrees_with_the_generated_types(release: Release) -> Result<()> {
    let (layouts, bindings) = if release.version[0] == 1 {
        let layouts = layouts!(v1: cutensorHandle_t, cutensorTensorDescriptor_t,
            cutensorContractionDescriptor_t, cutensorContractionFind_t, cutensorContractionPlan_t,
            cutensorPlanCacheline_t, cutensorPlanCache_t, cutensorComputeType_t);
        (layouts, include_str!("../../src/generated/v1.rs"))
    } else {
        let layouts = layouts!(v2: cutensorHandle_t, cutensorTensorDescriptor_t,
            cutensorOperationDescriptor_t, cutensorPlanPreference_t, cutensorPlan_t,
            cutensorComputeDescriptor_t, cutensorDataType_t, cutensorJitMode_t);
        (layouts, include_str!("../../src/generated/v2.rs"))
    };
    let mut checks = String::from("#include <cutensor.h>\n");
    for (name, size, alignment) in layouts {
        writeln!(checks, "static_assert(sizeof({name}) == {size});")?;
        writeln!(checks, "static_assert(alignof({name}) == {alignment});")?;
    }

    let declared = fs::read_to_string(release.root()?.join("include/cutensor/types.h"))?;
    let declared: BTreeSet<&str> = declared.split([' ', ',', '=', '\n']).collect();
    let bindings = [include_str!("../../src/generated/common.rs"), bindings].concat();
    let shared: Vec<_> = constants(&bindings).filter(|(name, _)| declared.contains(name)).collect();
    assert!(shared.len() > 50, "only {} constants were compared", shared.len());
    for (name, value) in shared {
        writeln!(checks, "static_assert({name} == {value});")?;
    }
    let sandbox = Sandbox::new()?;
    run(release.compiler()?.arg("-fsyntax-only").arg(sandbox.write("checks.cpp", &checks)?))?;
    Ok(())
}

/// The name and the value of each `pub const NAME: T = T(VALUE);`.
fn constants(bindings: &str) -> impl Iterator<Item = (&str, &str)> {
    bindings.split("pub const ").skip(1).filter_map(|item| {
        let (name, rest) = item.split_once(':')?;
        let value = rest.split_once('(')?.1.split([',', ')']).next()?;
        Some((name, value.trim()))
    })
}
