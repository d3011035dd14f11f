//! Running the command, and reading what it wrote.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

pub const ARRAYS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/arrays");

/// The command's file. `cargo xtask test aarch64` has an emulated one take its place.
pub fn binary() -> String {
    std::env::var("CUTENSOR_TEST_COMMAND").unwrap_or(env!("CARGO_BIN_EXE_cutensor").to_owned())
}

/// The command with these arguments, in the folder of the arrays that NumPy wrote.
pub fn cutensor(arguments: &str) -> Command {
    let mut command = Command::new(binary());
    command.args(arguments.split_whitespace()).current_dir(ARRAYS);
    command
}

#[derive(Debug)]
pub struct Printed {
    pub out: String,
    pub err: String,
}

impl Printed {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

pub trait Expect {
    fn exits(&mut self, code: i32) -> Printed;

    #[track_caller]
    fn fails_with(&mut self, words: &[&str]) {
        assert_mentions(&self.exits(1).err, words);
    }
}

impl Expect for Command {
    #[track_caller]
    fn exits(&mut self, code: i32) -> Printed {
        let output = self.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert_eq!(output.status.code(), Some(code), "{self:?} printed\n{out}{err}");
        Printed { out, err }
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}

pub fn open_array(path: &Path) -> npyz::NpyFile<File> {
    npyz::NpyFile::new(File::open(path).unwrap()).unwrap()
}

/// The shape and values that `cutensor einsum` writes, for arguments with an `f64` result.
pub fn einsum(arguments: &str) -> (Vec<u64>, Vec<f64>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result.npy");
    cutensor(&format!("einsum {arguments} -o")).arg(&path).exits(0);
    let array = open_array(&path);
    (array.shape().to_vec(), array.into_vec().unwrap())
}
