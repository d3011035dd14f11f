//! Compiles one module, and packs its cubins and PTX into one file for the library to embed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cutensor_toolkit::{Architecture, Compiler, Error, Result, Source};
use lzma_rust2::{Lzma2Options, Lzma2Writer};

use crate::design::Design;

/// Larger than any module's files together. Its cubins differ little, so all but one nearly vanish.
pub const DICTIONARY_BYTES: u32 = 4 << 20;

/// A module in Rust, for a source file that lies beside its archive.
pub struct Listing {
    /// A `static` that holds the archive.
    pub archive: String,
    /// A `Kernel` expression for each kernel, each followed by a comma.
    pub kernels: String,
}

/// Builds `module` into `dir`, for each of `capabilities` that can run it.
pub fn build(
    compiler: &Compiler,
    module: &[Design],
    source: &Source,
    capabilities: &[u32],
    dir: &Path,
) -> Result<Listing> {
    let design = module[0];
    let target = |capability| Architecture { capability, specific: design.is_specific() };
    let ptx = compiler.ptx(source, target(design.capability))?;
    let (mut files, mut cubins, mut archive_name) =
        (Vec::new(), Vec::new(), String::from("packed"));
    for &capability in capabilities.iter().filter(|&&sm| design.runs_on(sm)) {
        let architecture = target(capability);
        let file = compiler.cubin(&ptx, architecture)?;
        let bytes = fs::metadata(&file).map_err(Error::io(&file))?.len();
        let spilled_bytes = compiler.spilled_bytes(&ptx, architecture)?;
        cubins.push(format!(
            "Cubin {{ capability: {capability}, bytes: {bytes}, spilled_bytes: {spilled_bytes} }}"
        ));
        archive_name += &format!("-{capability}");
        files.push(file);
    }
    files.push(ptx.path().to_owned());
    let cached =
        ptx.companion(&archive_name, |path| pack(&files, path).map_err(Error::io(path)))?;
    // The cache may be emptied at any time, and the build must survive that.
    let file = design.name();
    fs::copy(&cached, dir.join(&file)).map_err(Error::io(&cached))?;

    let (cubins, archive) = (cubins.join(", "), file.to_uppercase());
    let kernel = |design: &Design| {
        let name = design.name();
        let (threads, shared_bytes) = ptx.block_size(&name)?;
        Ok(format!(
            "Kernel {{ name: {name:?}, module: {file:?}, design: {design:?}, threads: {threads}, \
             shared_bytes: {shared_bytes}, cubins: &[{cubins}], archive: {archive} }},\n"
        ))
    };
    Ok(Listing {
        archive: format!("static {archive}: &[u8] = include_bytes!({file:?});\n"),
        kernels: module.iter().map(kernel).collect::<Result<_>>()?,
    })
}

fn pack(files: &[PathBuf], archive: &Path) -> io::Result<()> {
    let mut options = Lzma2Options::with_preset(4);
    options.lzma_options.dict_size = DICTIONARY_BYTES;
    let mut writer = Lzma2Writer::new(File::create(archive)?, options);
    for file in files {
        writer.write_all(&fs::read(file)?)?;
    }
    writer.finish().map(drop)
}
