//! A stand-in for cuSOLVER, and the real release that it is compiled against.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::double::{Cache, compiler, newest, source};

/// The release of the pinned CUDA toolkit.
pub const PIN: &str = "nvidia-cusolver==12.0.4.66";
/// Its name among the wheels of the per-user cache.
pub const WHEELS: &str = "cusolver";

/// The `site-packages` with the real library, which exists once [`PIN`] is installed.
pub fn site() -> Result<PathBuf> {
    Ok(cutensor_toolkit::wheels_dir(WHEELS)?)
}

/// The folder of the real headers, then that of the little of cuBLAS's which they need.
pub fn include_dirs() -> Result<[PathBuf; 2]> {
    Ok([site()?.join("nvidia/cu13/include"), source("cusolver")])
}

/// Compiles the stand-in unless it is cached, and returns a folder that is laid out as pip's
/// packages are.
pub fn build() -> Result<PathBuf> {
    let cache = Cache::open()?;
    let folder = "cusolver/nvidia/cu13/lib";
    fs::create_dir_all(cache.folder.join(folder))?;
    cache.make(&format!("{folder}/libcusolver.so.12"), || {
        let mut command = compiler(newest()?)?;
        for folder in include_dirs()? {
            command.arg("-isystem").arg(folder);
        }
        command.args(["-O2", "-fcx-limited-range"]);
        command.arg(source("cusolver/api.cpp")).arg(source("cusolver/factorisations.cpp"));
        command.args(cache.model()?).args(["-shared", "-Wl,--no-undefined", "-ldl"]);
        command.arg(format!("-Wl,--version-script,{}", source("cusolver/exports.map").display()));
        Ok(command)
    })?;
    Ok(cache.folder.join("cusolver"))
}
