//! The operands' files. All headers are checked first, and then one file is open at a time.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cutensor::TensorDescriptor;
use cutensor_npy::{Elements, Header, Number, Reader};
use zip::ZipArchive;

type Archive = ZipArchive<BufReader<File>>;

/// An operand, as its header describes it.
pub struct Array {
    /// `a.npy`, or `data.npz:a`.
    pub name: String,
    pub header: Header,
}

impl Array {
    /// How its elements lie in the file.
    pub fn layout(&self) -> cutensor::Result<TensorDescriptor> {
        let Header { shape, is_column_major, .. } = &self.header;
        let modes: Vec<_> = (0..shape.len()).collect();
        match is_column_major {
            true => TensorDescriptor::column_major(modes, shape),
            false => TensorDescriptor::row_major(modes, shape),
        }
    }
}

/// What one argument names.
enum Source {
    File(PathBuf),
    /// It cannot be opened twice.
    Pipe(Reader<Box<dyn Read>>),
    /// These members of an `.npz` file.
    Archive(PathBuf, Vec<usize>),
}

#[derive(Default)]
pub struct Operands {
    pub arrays: Vec<Array>,
    sources: Vec<Source>,
}

impl Operands {
    /// Refuses a file that is foreign, or shorter than its header says.
    pub fn inspect(arguments: &[PathBuf]) -> Result<Self> {
        let mut operands = Self::default();
        for argument in arguments {
            let source = operands.add(argument).with_context(|| cannot_read(argument.display()))?;
            operands.sources.push(source);
        }
        Ok(operands)
    }

    fn add(&mut self, path: &Path) -> Result<Source> {
        if let Some((archive, member)) = split_member(path) {
            return self.add_members(archive, Some(member));
        }
        let name = path.display().to_string();
        if !path.is_file() {
            let pipe: Box<dyn Read> = match path.to_str() {
                Some("-") => Box::new(io::stdin()),
                _ => Box::new(File::open(path)?),
            };
            let reader = Reader::new(pipe, None)?;
            self.arrays.push(Array { name, header: reader.header().clone() });
            return Ok(Source::Pipe(reader));
        }
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz")) {
            return self.add_members(path, None);
        }
        self.arrays.push(Array { name, header: Reader::open(path)?.header().clone() });
        Ok(Source::File(path.to_owned()))
    }

    /// Adds the array called `wanted`, or all in the order in which they were saved.
    fn add_members(&mut self, path: &Path, wanted: Option<&str>) -> Result<Source> {
        let mut archive = open_archive(path)?;
        let key = |file: &str| file.strip_suffix(".npy").unwrap_or(file).to_owned();
        let keys = archive.file_names().map(key).collect::<Vec<_>>();
        let is_wanted = |&member: &usize| wanted.is_none_or(|wanted| keys[member] == wanted);
        let members: Vec<_> = (0..keys.len()).filter(is_wanted).collect();
        if members.is_empty() {
            ensure!(!keys.is_empty(), "it holds no arrays");
            bail!("it has no such array, only {}", super::abridged(keys));
        }
        for &member in &members {
            let header = open_member(&mut archive, member).map(|reader| reader.header().clone());
            let header = header.with_context(|| format!("its array {}", keys[member]))?;
            self.arrays
                .push(Array { name: format!("{}:{}", path.display(), keys[member]), header });
        }
        Ok(Source::Archive(path.to_owned(), members))
    }

    /// Reads the data of each array in turn, and hands it to `take`.
    pub fn read<T: Number>(
        &mut self,
        mut take: impl FnMut(Elements<T>) -> Result<()>,
    ) -> Result<()> {
        let mut arrays = self.arrays.iter();
        let mut next = |read: &mut dyn FnMut(&Header) -> Result<Elements<T>>| {
            let Array { name, header } = arrays.next().expect("each source added its arrays");
            take(read(header).with_context(|| cannot_read(name))?)
        };
        for source in self.sources.drain(..) {
            match source {
                Source::File(path) => next(&mut |seen| read_rest(&mut Reader::open(&path)?, seen))?,
                Source::Pipe(mut reader) => next(&mut |_| Ok(reader.read()?))?,
                Source::Archive(path, members) => {
                    let mut archive = open_archive(&path)?;
                    for member in members {
                        next(&mut |seen| {
                            let mut reader = open_member(&mut archive, member)?;
                            let elements = read_rest(&mut reader, seen)?;
                            // The checksum is compared at the member's end.
                            io::copy(&mut reader.into_source(), &mut io::sink())?;
                            Ok(elements)
                        })?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn read_rest<T: Number>(reader: &mut Reader<impl Read>, seen: &Header) -> Result<Elements<T>> {
    ensure!(reader.header() == seen, "it has changed since its header was read");
    Ok(reader.read()?)
}

/// The two parts of `data.npz:a`, unless that is a file's own name.
fn split_member(argument: &Path) -> Option<(&Path, &str)> {
    let text = argument.to_str().filter(|_| !argument.exists())?;
    let end = text.to_ascii_lowercase().find(".npz:")? + ".npz".len();
    Some((Path::new(&text[..end]), &text[end + 1..]))
}

fn open_archive(path: &Path) -> Result<Archive> {
    ZipArchive::new(BufReader::new(File::open(path)?)).context("it is not a file from numpy.savez")
}

fn open_member(archive: &mut Archive, member: usize) -> Result<Reader<impl Read>> {
    let file = archive.by_index(member)?;
    let length = file.size();
    Ok(Reader::new(file, Some(length))?)
}

fn cannot_read(name: impl std::fmt::Display) -> String {
    format!("cannot read {name}")
}
