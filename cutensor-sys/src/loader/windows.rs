//! Why Windows could not load a library. Its error is the same whichever module is missing.

use std::fs::File;
use std::path::Path;
use std::{env, iter};

use object::LittleEndian;
use object::read::ReadCache;
use object::read::pe::PeFile64;

use crate::OpenError;

const MODULE_NOT_FOUND: &str = "(os error 126)";

/// Reads an error of `LoadLibraryExW`.
///
/// # Safety
///
/// The libraries that `path` imports must be sound to load.
pub(super) unsafe fn explain(path: &Path, message: String) -> OpenError {
    if !message.ends_with(MODULE_NOT_FOUND) {
        return OpenError::Refused(message);
    }
    // A bare name is looked up on the PATH; joining leaves an absolute path as it is.
    let folders = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&folders).map(|folder| folder.join(path));
    let Some(file) = iter::once(path.to_owned()).chain(on_path).find(|file| file.is_file()) else {
        return OpenError::NotFound;
    };
    // SAFETY: the caller vouches for the imports.
    let is_missing = |name: &String| unsafe { libloading::Library::new(name) }.is_err();
    let missing = imports(&file).and_then(|names| names.into_iter().find(is_missing));
    missing.map_or(OpenError::Refused(message), OpenError::MissingDependency)
}

/// The names of the libraries that are loaded along with `file`.
fn imports(file: &Path) -> Option<Vec<String>> {
    let contents = ReadCache::new(File::open(file).ok()?);
    let table = PeFile64::parse(&contents).ok()?.import_table().ok()??;
    let mut descriptors = table.descriptors().ok()?;
    let mut names = Vec::new();
    while let Some(descriptor) = descriptors.next().ok()? {
        let name = table.name(descriptor.name.get(LittleEndian)).ok()?;
        names.push(String::from_utf8_lossy(name).into_owned());
    }
    Some(names)
}
