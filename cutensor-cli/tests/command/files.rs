//! The ways in which arrays reach `cutensor einsum`, and leave it.

use std::fs::{self, File};
use std::path::Path;

use tempfile::{TempDir, tempdir};

use crate::run::{ARRAYS, Expect, Printed, assert_mentions, cutensor, einsum};

/// A folder with the file `x.npy`, whose header is written just so.
fn array(descr: &str, shape: &str, data: impl IntoIterator<Item = impl AsRef<[u8]>>) -> TempDir {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}\n");
    let mut bytes =
        [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes()].concat();
    data.into_iter().for_each(|element| bytes.extend(element.as_ref()));
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("x.npy"), bytes).unwrap();
    folder
}

fn print(arguments: &str, folder: &TempDir) -> Printed {
    cutensor(&format!("einsum {arguments}")).current_dir(folder).exits(0)
}

#[test]
fn headers_are_read_as_numpy_load_reads_them() {
    for descr in ["=f4", "|f4", "f4", "float32", "f", "<f", "single"] {
        let folder = array(descr, "(1L, 2L)", [1.5_f32, -2.0].map(f32::to_le_bytes));
        assert_eq!(print("ij->j x.npy", &folder).out, "[1.5, -2]\n", "{descr}");
    }
    for descr in ["|b1", "?", "bool"] {
        let folder = array(descr, "(4,)", [[0, 1, 2, 255]]);
        assert_eq!(print("i x.npy", &folder).out, "[0, 1, 1, 1]\n", "{descr}");
    }
}

#[test]
fn an_archive_gives_all_its_arrays_or_the_one_named() {
    let expected = einsum("ijk,ij->k cube.npy i2.npy");
    for operands in ["compressed.npz", "archive.npz compressed.npz:left", "archive.npz:cube i2.npy"]
    {
        assert_eq!(einsum(&format!("ijk,ij->k {operands}")), expected);
    }
    cutensor("einsum ij,ijk compressed.npz").fails_with(&["compressed.npz:right [2, 3, 4]"]);
}

#[test]
fn a_damaged_archive_is_refused() {
    let whole = fs::read(Path::new(ARRAYS).join("archive.npz")).unwrap();
    let last = whole.windows(8).position(|bytes| bytes == 23_f64.to_le_bytes()).unwrap();
    let mut flipped = whole.clone();
    flipped[last] ^= 1;
    let folder = tempdir().unwrap();
    let path = folder.path().join("bad.npz");
    for (bytes, cause) in [(&flipped[..], "checksum"), (&whole[..last], "numpy.savez")] {
        fs::write(&path, bytes).unwrap();
        cutensor("einsum ijk").arg(&path).fails_with(&["bad.npz", cause]);
    }
}

#[test]
fn very_large_and_small_numbers_and_negative_zeros_print_as_in_python() {
    let values = [1e300, -2.5e-9, 1.0, -0.0, 0.001, f64::INFINITY].map(f64::to_le_bytes);
    assert_eq!(
        print("i x.npy", &array("<f8", "(6,)", values)).out,
        "[1e300, -2.5e-9, 1, -0, 0.001, inf]\n"
    );
    let complex = array("<c16", "(2,)", &values[..4]);
    assert_eq!(print("i x.npy", &complex).out, "[1e300-2.5e-9i, 1-0i]\n");
    let single = array("<c8", "()", [0.1_f32, 1e30].map(f32::to_le_bytes));
    assert_eq!(print("-> x.npy", &single).out, "0.1+1e30i\n");
}

#[test]
fn integers_that_may_be_rounded_get_a_warning() {
    for (expression, values, warns) in [
        ("i,i x.npy x.npy", [94_906_267_i64, 1], true),
        ("i,i x.npy x.npy", [94_906_265, -9], false),
        ("i-> x.npy", [(1 << 60) + 1, -(1 << 60)], true),
    ] {
        let printed = print(expression, &array("<i8", "(2,)", values.map(i64::to_le_bytes)));
        assert_eq!(printed.err.contains("warning: the integer result may not be exact"), warns);
    }
}

#[test]
fn an_overflow_gets_a_warning_and_an_infinite_operand_does_not() {
    let square = |x: f32| print("i,i x.npy x.npy", &array("<f4", "(1,)", [x.to_le_bytes()])).err;
    assert_mentions(&square(1e30), &["warning: the operands are finite, but the result is not"]);
    assert_eq!(square(f32::INFINITY), "");
}

#[test]
fn a_long_product_is_rescaled_and_can_be_printed_scaled() {
    let folder = array("<f4", "(2,)", [2_f32.powi(100); 2].map(f32::to_le_bytes));
    let small = array("<f4", "(2,)", [2_f32.powi(-100); 2].map(f32::to_le_bytes));
    fs::copy(small.path().join("x.npy"), folder.path().join("y.npy")).unwrap();
    let product =
        format!("{}j,j,j,j,j,j,j{}{}", "i,".repeat(7), " x.npy".repeat(7), " y.npy".repeat(7));
    assert_eq!(print(&product, &folder).out, "4\n");
    assert_eq!(print(&format!("{product} --no-rescale"), &folder).out, "NaN\n");
    assert_eq!(print("×,×->× x.npy x.npy --scaled", &folder).out, "[0.5, 0.5] * 2^201\n");
    assert_eq!(print("i,i x.npy x.npy --scaled -o z.npy", &folder).out, "* 2^202\n");
    assert_eq!(print("-> z.npy", &folder).out, "0.5\n");
}

#[test]
fn standard_input_and_output_carry_numpys_very_bytes() {
    let (folder, source) = (tempdir().unwrap(), Path::new(ARRAYS).join("cube.npy"));
    let mut copy = cutensor("einsum ijk - -o -");
    let output = copy.current_dir(&folder).stdin(File::open(&source).unwrap()).output().unwrap();
    assert_eq!(output.stdout, fs::read(source).unwrap());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::FileTypeExt;
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use super::*;
    use crate::run::binary;

    fn shell(script: &str, folder: &TempDir) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script, &binary()]).current_dir(folder);
        shell
    }

    #[test]
    fn pipes_and_devices_are_written_and_not_replaced() {
        let folder = array("<f8", "(1,)", [3_f64.to_le_bytes()]);
        let script = r#"mkfifo pipe; "$0" einsum i x.npy -o pipe & "$0" einsum i,i pipe x.npy"#;
        assert_eq!(shell(script, &folder).exits(0).out, "9\n");
        assert!(folder.path().join("pipe").metadata().unwrap().file_type().is_fifo());
        assert_eq!(print("i x.npy -o /dev/null", &folder).out, "");
    }

    #[test]
    fn there_may_be_more_operands_than_open_files() {
        let folder = array("<f8", "(1,)", [(-1_f64).to_le_bytes()]);
        let (expression, files) = (["i"; 101].join(","), ["x.npy"; 101].join(" "));
        let script = format!(r#"ulimit -n 50; "$0" einsum {expression} {files} --device cpu"#);
        assert_eq!(shell(&script, &folder).exits(0).out, "-1\n");
    }

    #[test]
    fn an_interrupt_leaves_no_partial_file() {
        let folder = array("<f8", "(3000,)", [1_f64.to_le_bytes(); 3000]);
        let mut outer = cutensor("einsum i,j x.npy x.npy -o y.npy --device cpu");
        let mut child = outer.current_dir(&folder).spawn().unwrap();
        let hidden = || {
            let entries = fs::read_dir(&folder).unwrap().map(Result::unwrap);
            entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."))
        };
        let is_writing = || hidden().any(|entry| entry.metadata().is_ok_and(|it| it.len() > 0));
        while child.try_wait().unwrap().is_none() {
            if is_writing() {
                shell(&format!("kill -INT {}", child.id()), &folder).exits(0);
                break;
            }
        }
        // On a busy machine, the command may finish first.
        let status = child.wait().unwrap();
        assert!(status.signal() == Some(2) || status.success(), "{status}");
        assert_eq!(hidden().count(), 0);
    }
}
