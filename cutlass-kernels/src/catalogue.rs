//! The kernels that this build holds.

use std::fmt;
use std::io::{self, Read};

use lzma_rust2::Lzma2Reader;

use crate::Design;

#[allow(unused_imports, reason = "a build without a compiler lists no kernel")]
mod built {
    use super::{Cubin, Kernel};
    use crate::design::{Design, Family::*, MainLoop, Major::*, Math::*, Stage::*, Tile, Type::*};

    include!(concat!(env!("KERNELS_DIR"), "/built.rs"));
}

/// Every kernel that was built.
pub fn catalogue() -> &'static [Kernel] {
    built::KERNELS
}

/// The release of the CUDA compiler that built them, as its major and minor numbers.
pub fn cuda_release() -> Option<(u32, u32)> {
    built::CUDA_RELEASE
}

/// Why some kernels, or all, were not built, and what to do about it.
pub fn shortfall() -> Option<&'static str> {
    built::SHORTFALL
}

/// A compiled kernel. Its code is a small module, which it shares only with its other layouts, so
/// that a program loads little more than it runs.
pub struct Kernel {
    /// The name of its entry point.
    pub name: &'static str,
    /// The name of its module, which is that of the first kernel in it.
    pub module: &'static str,
    /// What it was compiled for.
    pub design: Design,
    /// The threads in a block.
    pub threads: u32,
    /// The dynamic shared memory that a block needs.
    pub shared_bytes: u32,
    /// Its machine code, oldest architecture first.
    pub cubins: &'static [Cubin],
    /// The cubins and then the PTX, as one LZMA2 stream.
    archive: &'static [u8],
}

/// A kernel's machine code for one architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cubin {
    /// The compute capability, such as 86.
    pub capability: u32,
    /// Its size.
    pub bytes: u64,
    /// How much the kernels of its module spill from registers to local memory.
    pub spilled_bytes: u32,
}

/// One form of a kernel's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {
    /// Machine code for this compute capability.
    Cubin(u32),
    /// The PTX that every cubin was made from, which the driver can compile for newer cards.
    Ptx,
}

impl Kernel {
    /// The forms that a card of this compute capability may be able to load, best first.
    pub fn images_for(&self, capability: u32) -> impl Iterator<Item = Image> {
        // Machine code runs on later cards of its own major version only.
        let runs = |built: &u32| built / 10 == capability / 10 && *built <= capability;
        let cubin = self.cubins.iter().map(|cubin| cubin.capability).rfind(runs);
        let ptx = self.design.runs_on(capability).then_some(Image::Ptx);
        cubin.map(Image::Cubin).into_iter().chain(ptx)
    }

    /// Unpacks one form of the code.
    pub fn unpack(&self, image: Image) -> io::Result<Vec<u8>> {
        let mut archive = Lzma2Reader::new(self.archive, built::DICTIONARY_BYTES, None);
        let mut code = Vec::new();
        for cubin in self.cubins {
            archive.by_ref().take(cubin.bytes).read_to_end(&mut code)?;
            if image == Image::Cubin(cubin.capability) {
                return Ok(code);
            }
            code.clear();
        }
        match image {
            Image::Ptx => archive.read_to_end(&mut code).map(|_| code),
            Image::Cubin(_) => Err(io::Error::other(format!("{} has no {image:?}", self.name))),
        }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
