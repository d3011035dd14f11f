//! The search and the version gates, on faked installations.

use anyhow::Result;
use libtest_mimic::Trial;

use crate::sandbox::{Sandbox, cutensor_source};

pub type Test = fn(&Sandbox) -> Result<()>;

macro_rules! named {
    ($($test:ident,)*) => { [$((stringify!($test), $test as Test),)*] };
}
pub(crate) use named;

pub fn trials() -> Vec<Trial> {
    let confined = named![
        settings_come_first,
        a_bad_setting_is_an_error,
        the_driver_picks_the_build,
        the_version_picks_the_table,
        symbols_are_gated_by_version,
        unsupported_versions_are_refused,
        other_files_are_refused,
    ];
    let open_ended = named![
        each_kind_of_installation_is_found,
        an_unusable_library_is_passed_over,
        a_failure_lists_the_places_tried,
        a_missing_cublaslt_is_named,
        cublaslt_is_found_out_of_the_loaders_sight,
        an_outdated_cublaslt_is_refused,
        relative_places_are_not_searched,
    ];
    // These would find the machine's own cuTENSOR or cuBLASLt.
    let bare_machine = !std::path::Path::new("/usr/local/cuda").exists()
        && Sandbox::new()
            .and_then(|sandbox| sandbox.find(&[]))
            .is_ok_and(|report| report.0.lines().skip(1).all(|line| line.ends_with("not found")));
    let tests = confined.map(|test| (test, true)).into_iter();
    tests
        .chain(open_ended.map(|test| (test, bare_machine)))
        .map(|((name, test), possible)| {
            crate::trial(format!("discovery::{name}"), possible, move || test(&Sandbox::new()?))
        })
        .collect()
}

fn settings_come_first(sandbox: &Sandbox) -> Result<()> {
    for file in ["system/libcutensor.so.2", "root/lib/libcutensor.so.2", "mine.so"] {
        sandbox.cutensor(file, 20002, 10020, &[])?;
    }
    let found = |library, root| {
        let report = sandbox.find(&[("CUTENSOR_LIBRARY", library), ("CUTENSOR_ROOT", root)])?;
        anyhow::Ok(report.get("path").to_owned())
    };
    assert_eq!(found("~/mine.so", "~/root")?, "~/mine.so");
    assert_eq!(found("mine.so", "")?, "~/mine.so");
    assert_eq!(found("", "~/root")?, "~/root/lib/libcutensor.so.2");
    assert_eq!(found("", "root/lib")?, "~/root/lib/libcutensor.so.2");
    assert_eq!(found("", "")?, "libcutensor.so.2");
    Ok(())
}

fn a_bad_setting_is_an_error(sandbox: &Sandbox) -> Result<()> {
    sandbox.cutensor("system/libcutensor.so.2", 20002, 10020, &[])?;
    for setting in ["CUTENSOR_LIBRARY", "CUTENSOR_ROOT"] {
        assert_eq!(
            sandbox.find(&[(setting, "~/typo")])?.0,
            format!("{setting} is set, but leads to no usable cuTENSOR:\n  ~/typo: not found\n")
        );
    }
    Ok(())
}

fn the_driver_picks_the_build(sandbox: &Sandbox) -> Result<()> {
    let file = |folder| format!("archive/lib/{folder}/libcutensor.so.1");
    for (folder, cuda) in [("10.2", 10020), ("11.0", 11000), ("11", 11080), ("12", 12040)] {
        sandbox.cutensor(&file(folder), 10602, cuda, &[])?;
    }
    let find = |driver| {
        sandbox.driver(driver)?;
        sandbox.find(&[("CUTENSOR_ROOT", "~/archive")])
    };
    let choices = [(13000, "12"), (12000, "12"), (11040, "11"), (11000, "11.0"), (10020, "10.2")];
    for (driver, folder) in choices {
        assert_eq!(find(driver)?.get("path"), format!("~/{}", file(folder)));
    }
    assert_eq!(
        find(10010)?.get(&format!("~/{}", file("10.2"))),
        "it was built for CUDA 10.2, but the driver only supports CUDA 10.1"
    );
    Ok(())
}

/// Loads a library that reports `version`, whatever its name and its symbols suggest.
fn load(sandbox: &Sandbox, version: u32) -> Result<crate::sandbox::Report> {
    sandbox.cutensor("libcutensor.so.1", version, 10020, &[])?;
    sandbox.find(&[("CUTENSOR_LIBRARY", "~/libcutensor.so.1")])
}

fn the_version_picks_the_table(sandbox: &Sandbox) -> Result<()> {
    for (number, version) in
        [(10300, "1.3.0"), (10801, "1.8.1"), (20000, "2.0.0"), (24200, "2.42.0")]
    {
        let report = load(sandbox, number)?;
        assert_eq!(report.get("version"), version);
        assert_eq!(report.get("generation"), &version[..1]);
    }
    Ok(())
}

fn symbols_are_gated_by_version(sandbox: &Sandbox) -> Result<()> {
    assert_eq!(load(sandbox, 10303)?.all("has").len(), 23);
    assert_eq!(
        load(sandbox, 10400)?.all("lacks"),
        [
            "cutensorContractionGetWorkspaceSize needs cuTENSOR 1.5.0, but 1.4.0 is loaded",
            "cutensorReductionGetWorkspaceSize needs cuTENSOR 1.5.0, but 1.4.0 is loaded",
            "cutensorCreate needs cuTENSOR 1.7.0, but 1.4.0 is loaded",
            "cutensorDestroy needs cuTENSOR 1.7.0, but 1.4.0 is loaded",
        ]
    );
    let report = load(sandbox, 20200)?;
    assert!(report.all("has").contains(&"cutensorContractTrinary"));
    assert!(!report.all("has").contains(&"cutensorBlockSparseContract"));

    let source = cutensor_source(10700, 10020).replace("cutensorDestroy(", "renamed(");
    sandbox.library("partial.so", &source, &[])?;
    assert_eq!(
        sandbox.find(&[("CUTENSOR_LIBRARY", "~/partial.so")])?.get("lacks"),
        "cutensorDestroy came with cuTENSOR 1.7.0, but this 1.7.0 does not export it"
    );
    Ok(())
}

fn unsupported_versions_are_refused(sandbox: &Sandbox) -> Result<()> {
    for (number, version) in [(10202, "1.2.2"), (30000, "3.0.0")] {
        assert_eq!(
            load(sandbox, number)?.get("~/libcutensor.so.1"),
            format!("it is cuTENSOR {version}, and only 1.x from 1.3 on and 2.x are supported")
        );
    }
    Ok(())
}

fn other_files_are_refused(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("text.so", &"This is no library.\n".repeat(10))?;
    sandbox.library("empty.so", "", &[])?;
    let damaged = cutensor_source(20002, 10020).replace("cutensorContract(", "renamed(");
    sandbox.library("damaged.so", &damaged, &[])?;
    for (file, reason) in [
        ("~/text.so", "invalid ELF header"),
        ("~/empty.so", "it does not export cutensorGetVersion"),
        ("~/damaged.so", "it does not export cutensorContract"),
    ] {
        let report = sandbox.find(&[("CUTENSOR_LIBRARY", file)])?;
        assert!(report.get(file).ends_with(reason), "{report:?}");
    }
    Ok(())
}

fn each_kind_of_installation_is_found(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("python/bin/python3", "")?;
    for (variable, value, folder) in [
        // Windows's, but Wine sets the variable itself.
        ("APPDATA", "~/data", "data/Python/Python312/site-packages/cutensor/lib"),
        ("CUDA_HOME", "~/cuda", "cuda/lib64"),
        ("CUDA_PATH", "~/cuda-12", "cuda-12/lib"),
        ("NVHPC_ROOT", "~/sdk", "sdk/math_libs/lib64"),
        ("CONDA_PREFIX", "~/conda", "conda/lib"),
        ("CONDA_PREFIX", "~/mixed", "mixed/lib/python3.12/site-packages/cutensor/lib"),
        ("VIRTUAL_ENV", "~/venv", "venv/lib/python3.9/site-packages/cutensor/lib/11"),
        ("HOME", "~", ".local/lib/python3.13/site-packages/cutensor/lib"),
        ("PYTHONPATH", "~/other:~/target", "target/cutensor/lib"),
        ("PATH", "~/other:~/python/bin", "python/lib/python3/dist-packages/cutensor/lib"),
    ] {
        let file = format!("{folder}/libcutensor.so.1");
        sandbox.cutensor(&file, 10700, 10020, &[])?;
        assert_eq!(sandbox.find(&[(variable, value)])?.get("path"), format!("~/{file}"));
    }
    Ok(())
}

fn an_unusable_library_is_passed_over(sandbox: &Sandbox) -> Result<()> {
    sandbox.driver(12020)?;
    sandbox.cutensor("system/libcutensor.so.2", 20900, 13000, &[])?;
    sandbox.cutensor("system/libcutensor.so.1", 10202, 11000, &[])?;
    sandbox.cutensor("conda/lib/libcutensor.so.2", 20002, 12000, &[])?;
    assert_eq!(sandbox.find(&[("CONDA_PREFIX", "~/conda")])?.get("version"), "2.0.2");
    Ok(())
}

fn a_failure_lists_the_places_tried(sandbox: &Sandbox) -> Result<()> {
    sandbox.cutensor("conda/lib/libcutensor.so.1", 10202, 10020, &[])?;
    let report = sandbox.find(&[("CUDA_HOME", "~/cuda"), ("CONDA_PREFIX", "~/conda")])?;
    assert!(report.0.starts_with("no usable cuTENSOR was found"), "{report:?}");
    for place in ["libcutensor.so.2", "libcutensor.so.1", "~/cuda", "/usr/local/cuda"] {
        assert_eq!(report.get(place), "not found");
    }
    assert!(report.get("~/conda/lib/libcutensor.so.1").contains("1.2.2"));
    Ok(())
}

const CUBLASLT: &str = "int cublasLtCreate() { return 0; }";

/// Builds a cuTENSOR that calls into a cuBLASLt, which is left where nothing looks for it.
fn needing_cublaslt(sandbox: &Sandbox, file: &str) -> Result<()> {
    sandbox.library("hidden/libcublasLt.so.12", CUBLASLT, &[])?;
    let call = "int cublasLtCreate(); int call() { return cublasLtCreate(); }";
    let source = cutensor_source(20002, 10020) + call;
    sandbox.library(file, &source, &["hidden/libcublasLt.so.12"])
}

fn a_missing_cublaslt_is_named(sandbox: &Sandbox) -> Result<()> {
    needing_cublaslt(sandbox, "system/libcutensor.so.2")?;
    let report = sandbox.find(&[])?;
    assert_eq!(
        report.get("libcutensor.so.2"),
        "it is there, but needs libcublasLt.so.12, which was not found"
    );
    assert_eq!(report.get("libcutensor.so.1"), "not found");
    Ok(())
}

fn cublaslt_is_found_out_of_the_loaders_sight(sandbox: &Sandbox) -> Result<()> {
    needing_cublaslt(sandbox, "site/cutensor/lib/12/libcutensor.so.2")?;
    for folder in ["site/cutensor/lib/12", "site/nvidia/cublas/lib", "cuda/lib64"] {
        let file = format!("{folder}/libcublasLt.so.12");
        sandbox.library(&file, CUBLASLT, &[])?;
        let report = sandbox.find(&[("CUTENSOR_ROOT", "~/site"), ("CUDA_HOME", "~/cuda")])?;
        assert_eq!(report.get("version"), "2.0.2");
        std::fs::remove_file(sandbox.path(&file))?;
    }
    Ok(())
}

fn an_outdated_cublaslt_is_refused(sandbox: &Sandbox) -> Result<()> {
    needing_cublaslt(sandbox, "system/libcutensor.so.2")?;
    sandbox.library("system/libcublasLt.so.12", "int older;", &[])?;
    let report = sandbox.find(&[])?;
    assert!(report.get("libcutensor.so.2").contains("cublasLtCreate"), "{report:?}");
    Ok(())
}

fn relative_places_are_not_searched(sandbox: &Sandbox) -> Result<()> {
    sandbox.cutensor("cutensor/lib/libcutensor.so.2", 20002, 10020, &[])?;
    let report = sandbox.find(&[("PYTHONPATH", ":."), ("CUDA_HOME", "cutensor")])?;
    assert!(report.all("path").is_empty(), "{report:?}");
    Ok(())
}
