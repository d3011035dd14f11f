//! NVIDIA's releases of cuTENSOR, cuDNN and cuSOLVER, and the bindings made from their headers.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cutensor_double::{RELEASES, Release, cudnn, cusolver};

use crate::{setup, wheels};

/// Installs every release under test, and the CUDA headers that theirs include.
pub fn fetch() -> Result<()> {
    setup::run()?;
    for release in RELEASES {
        wheels::install(&release.name(), &[release.pin])?;
    }
    wheels::install(cudnn::WHEELS, &[cudnn::PIN])?;
    wheels::install(cusolver::WHEELS, &[cusolver::PIN]).map(drop)
}

/// `cargo xtask bindgen`. The generator is a package of its own, since it alone needs libclang.
pub fn bindgen() -> Result<()> {
    fetch()?;
    let headers =
        |major| Release::newest(major).context("a generation is not pinned")?.include_dirs();
    let ([v1, cuda], [v2, _]) = (headers(1)?, headers(2)?);
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    let status = Command::new(env!("CARGO"))
        .args(["run", "--locked", "--manifest-path"])
        .arg(xtask.join("bindgen/Cargo.toml"))
        .args([xtask.join("../cutensor-sys/src/generated"), v1, v2, cudnn::include_dir()?, cuda])
        .args(cusolver::include_dirs()?)
        .status()?;
    ensure!(status.success(), "the generator failed ({status}); it needs libclang");
    Ok(())
}
