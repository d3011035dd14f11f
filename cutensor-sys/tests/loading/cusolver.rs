//! The search for cuSOLVER, among faked installations and the real one.

use anyhow::Result;
use cutensor_double::cusolver;
use cutensor_sys::cusolver::Library;
use libtest_mimic::Trial;

use crate::sandbox::{SYSTEM, Sandbox};

pub const ARGUMENT: &str = "--probe-cusolver";

const FOR_CUDA_12: &str = "site/nvidia/cusolver/lib/libcusolver.so.11";
const FOR_CUDA_13: &str = "site/nvidia/cu13/lib/libcusolver.so.12";

/// The child process.
pub fn report() {
    // SAFETY: the parent offers only NVIDIA's library and fakes whose functions do nothing.
    match unsafe { Library::find() } {
        Ok(library) => {
            let (version, cuda) = (library.version(), library.cuda_version());
            println!("path: {}\nversion: {version} for CUDA {cuda}", library.path().display());
        }
        Err(error) => println!("{error}"),
    }
}

pub fn trials() -> Vec<Trial> {
    let is_installed = cusolver::site().is_ok_and(|site| site.is_dir());
    vec![
        crate::trial("cusolver::follows_the_driver".to_owned(), true, follows_the_driver),
        crate::trial("cusolver::needs_its_neighbours".to_owned(), true, needs_its_neighbours),
        crate::trial("cusolver::real".to_owned(), is_installed, the_real_one_loads),
    ]
}

fn fake(sandbox: &Sandbox, file: &str, version: [u32; 3], needs: &[&str]) -> Result<()> {
    sandbox.library(file, &source(version), needs)
}

/// That of a library which reports this version, and exports every symbol.
pub fn source([major, minor, patch]: [u32; 3]) -> String {
    let mut source = format!(
        "int cusolverGetProperty(int part, int *out) {{
            *out = (int[]){{{major}, {minor}, {patch}}}[part];
            return 0;
        }}"
    );
    let bindings = include_str!("../../src/generated/cusolver.rs").lines();
    for alias in bindings.filter_map(|line| line.strip_prefix("    pub type cusolverDn")) {
        let name = alias.split(' ').next().unwrap_or(alias);
        source += &format!("int cusolverDn{name}() {{ return 0; }}\n");
    }
    source
}

fn follows_the_driver() -> Result<()> {
    let sandbox = Sandbox::new()?;
    fake(&sandbox, FOR_CUDA_12, [11, 4, 2], &[])?;
    fake(&sandbox, FOR_CUDA_13, [12, 0, 4], &[])?;
    let find = |driver| {
        sandbox.driver(driver)?;
        sandbox.find_with(ARGUMENT, &[("CUTENSOR_CUSOLVER_ROOT", "~/site")])
    };
    assert_eq!(find(13000)?.get("version"), "12.0.4 for CUDA 13.0");
    assert_eq!(find(12020)?.get("version"), "11.4.2 for CUDA 12.0");
    let too_old = "it was built for CUDA 12.0, but the driver only supports CUDA 11.8";
    assert_eq!(find(11080)?.get(&format!("~/{FOR_CUDA_12}")), too_old);
    Ok(())
}

fn needs_its_neighbours() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let needs = [
        "site/nvidia/nvjitlink/lib/libnvJitLink.so.12",
        "site/nvidia/cusparse/lib/libcusparse.so.12",
    ];
    needs.iter().try_for_each(|file| sandbox.library(file, "", &[]))?;
    fake(&sandbox, FOR_CUDA_12, [11, 7, 5], &needs)?;
    let find = || sandbox.find_with(ARGUMENT, &[("CUTENSOR_CUSOLVER_ROOT", "~/site")]);
    assert_eq!(find()?.get("path"), format!("~/{FOR_CUDA_12}"));

    std::fs::remove_file(sandbox.path(needs[1]))?;
    let missing = "it is there, but needs libcusparse.so.12, which was not found";
    assert_eq!(find()?.get(&format!("~/{FOR_CUDA_12}")), missing);
    Ok(())
}

/// It is found where pip puts it, and has every symbol of the table.
fn the_real_one_loads() -> Result<()> {
    let (sandbox, site) = (Sandbox::new()?, cusolver::site()?);
    for name in ["libnvJitLink.so.13", "libcusparse.so.12", "libcublas.so.13", "libcublasLt.so.13"]
    {
        sandbox.library(&format!("{SYSTEM}/{name}"), "", &[])?;
    }
    let file = site.join("nvidia/cu13/lib/libcusolver.so.12");
    sandbox.stub_imports(&file, &["libnvJitLink", "libcusparse", "libcublas"])?;
    let report = sandbox.find_with(ARGUMENT, &[("PYTHONPATH", &site.to_string_lossy())])?;
    assert_eq!(report.get("version"), "12.0.4 for CUDA 13.0");
    Ok(())
}
