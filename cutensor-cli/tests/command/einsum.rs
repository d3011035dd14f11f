//! `cutensor einsum`, on the files that `arrays/write.py` had NumPy write.

use std::fs;
use std::path::Path;

use cutensor::{Complex32, Complex64, f16};
use serde_json::Value;
use tempfile::tempdir;

use crate::run::{ARRAYS, Expect, assert_mentions, cutensor, einsum, open_array};

const MATRIX: [f64; 6] = [1.0, -2.0, 3.0, 0.0, 5.0, -6.0];

/// The type of an array, and the real and imaginary part of each element.
fn parts(path: &Path) -> (String, Vec<f64>) {
    fn each<T: npyz::Deserialize>(path: &Path, parts: fn(T) -> [f64; 2]) -> Vec<f64> {
        open_array(path).into_vec().unwrap().into_iter().flat_map(parts).collect()
    }
    let name = open_array(path).dtype().descr().replace('\'', "");
    let values = match &name[1..] {
        "f2" => each(path, |x: f16| [x.into(), 0.0]),
        "f4" => each(path, |x: f32| [x.into(), 0.0]),
        "f8" => each(path, |x: f64| [x, 0.0]),
        "c8" => each(path, |z: Complex32| [z.re.into(), z.im.into()]),
        _ => each(path, |z: Complex64| [z.re, z.im]),
    };
    (name, values)
}

#[test]
fn every_pair_of_types_gives_numpys_type_and_values() {
    let folder = tempdir().unwrap();
    let output = folder.path().join("c.npy");
    let products: Vec<Value> =
        include_str!("arrays/products.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(products.len(), 70);
    for case in products {
        let [left, right, result] =
            ["left", "right", "type"].map(|key| case[key].as_str().unwrap());
        let arguments = format!("einsum ij,kj->ik {left}.npy {right}.npy --device cpu -o");
        let printed = cutensor(&arguments).arg(&output).exits(0);
        let expected = serde_json::from_value(case["parts"].clone()).unwrap();
        assert_eq!(parts(&output), (result.to_owned(), expected), "{case}");
        assert_eq!(printed.err.contains("note:"), !right.starts_with(['f', 'c']), "{case}");
    }
}

#[test]
fn integers_and_booleans_alone_are_read_as_f64_with_a_note() {
    assert_eq!(einsum("ij,ij->i i1.npy b1.npy"), (vec![2], vec![2.0, -1.0]));
    let note = cutensor("einsum ij i8.npy").exits(0).err;
    assert_mentions(&note, &["i8.npy holds int64", "floating point (f64, exact up to 2^53)"]);
}

#[test]
fn byte_order_and_header_version_change_nothing() {
    let print = |name: &str| cutensor(&format!("einsum ij->ji {name}.npy")).exits(0).out;
    for name in ["f2", "f4", "f8", "c8", "c16", "i4"] {
        assert_eq!(print(&format!("{name}-big-endian")), print(name));
    }
    for name in ["version-1", "version-2", "version-3", "f8-big-endian"] {
        assert_eq!(einsum(&format!("ij {name}.npy")), (vec![2, 3], MATRIX.to_vec()));
    }
}

#[test]
fn fortran_order_is_honoured() {
    let counting = (0..24).map(f64::from).collect();
    assert_eq!(einsum("ijk cube-fortran.npy"), (vec![2, 3, 4], counting));
    assert_eq!(einsum("ijk,ij->k cube-fortran.npy f4.npy"), einsum("ijk,ij->k cube.npy f4.npy"));
}

#[test]
fn rank_0_and_empty_arrays_go_in_and_out() {
    assert_eq!(einsum("-> scalar.npy"), (vec![], vec![2.5]));
    assert_eq!(einsum(",ij-> scalar.npy f2.npy"), (vec![], vec![2.5]));
    assert_eq!(einsum("ij,kj->ik empty.npy f8.npy"), (vec![0, 2], vec![]));
    assert_eq!(einsum("ij->j empty.npy"), (vec![3], vec![0.0; 3]));
}

#[test]
fn without_an_output_file_the_result_is_printed() {
    assert_eq!(cutensor("einsum ij->j f8.npy").exits(0).out, "[1, 3, -3]\n");
}

#[test]
fn a_memory_limit_is_met_or_refused_with_the_least() {
    let ring = "ajk,bjl,amk,bml-> cube.npy cube.npy cube.npy cube.npy";
    assert_eq!(einsum(&format!("{ring} --memory-limit 2KiB")), einsum(ring));
    let refused = "einsum ijk,lmn cube.npy cube.npy --memory-limit 1kB";
    cutensor(refused).fails_with(&["1000 bytes", "the least that would do"]);
}

#[test]
fn files_of_other_things_are_refused_by_name() {
    for (file, cause) in [
        ("text.npy", "not numbers"),
        ("objects.npy", "not numbers"),
        ("records.npy", "records"),
        ("long-double.npy", "long doubles"),
        ("archive.npz:ball", "no such array, only cube"),
        ("write.py", "not an array from numpy.save"),
        ("absent.npy", "os error 2"),
    ] {
        cutensor(&format!("einsum ij,... f8.npy {file}")).fails_with(&[file, cause]);
    }
}

#[test]
fn a_file_cut_anywhere_is_refused_by_name() {
    let whole = fs::read(Path::new(ARRAYS).join("f4.npy")).unwrap();
    let folder = tempdir().unwrap();
    let path = folder.path().join("cut.npy");
    for length in [0, 5, 9, 60, 127, 128, whole.len() - 1] {
        fs::write(&path, &whole[..length]).unwrap();
        cutensor("einsum ij").arg(&path).fails_with(&["cannot read", "cut.npy"]);
    }
}

#[test]
fn a_header_that_claims_too_much_is_refused_before_any_allocation() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("liar.npy");
    for (shape, cause) in [
        ("(1000000, 1000000)", "takes 8000000000000 bytes, and it holds 0"),
        ("(4294967296, 4294967296)", "claims the shape"),
        ("(0, 4294967296, 4294967296)", "claims the shape"),
    ] {
        let header = format!("{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}}}\n");
        let start = [b"\x93NUMPY\x01\x00".as_slice(), &[header.len() as u8, 0]].concat();
        fs::write(&path, [start, header.into_bytes()].concat()).unwrap();
        cutensor("einsum ...").arg(&path).fails_with(&["liar.npy", cause]);
    }
}

#[test]
fn a_failure_leaves_the_old_output_and_nothing_else() {
    let folder = tempdir().unwrap();
    let output = folder.path().join("c.npy");
    fs::write(&output, "old").unwrap();
    for (arguments, cause) in [
        ("ij,jk f8.npy f4.npy", "f8.npy [2, 3], f4.npy [2, 3]"),
        ("ij,jk f8.npy f4.npy", "label j has extent 3 in operand 0 but 2 in operand 1"),
        ("ij f8.npy --memory-limit 1", "the least that would do"),
        ("ij f8.npy --device cuda:99", "error"),
    ] {
        cutensor(&format!("einsum {arguments} -o")).arg(&output).fails_with(&[cause]);
        assert_eq!(fs::read(&output).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
    cutensor("einsum ij f8.npy -o absent/c.npy").fails_with(&["cannot write absent/c.npy"]);
    cutensor("einsum ij f8.npy -o .").fails_with(&["not a regular file"]);
}

#[cfg(unix)]
#[test]
fn an_input_can_be_replaced_through_a_link_and_keeps_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempdir().unwrap();
    let (file, link) = (folder.path().join("a.npy"), folder.path().join("link.npy"));
    fs::copy(Path::new(ARRAYS).join("f8.npy"), &file).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    cutensor("einsum ij->i link.npy -o link.npy").current_dir(&folder).exits(0);
    assert!(link.is_symlink());
    assert_eq!(open_array(&file).into_vec::<f64>().unwrap(), [2.0, -1.0]);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[cfg(target_os = "linux")]
#[test]
fn long_work_shows_a_bar_on_a_terminal_only() {
    use npyz::WriterBuilder;

    let folder = tempdir().unwrap();
    let file = fs::File::create(folder.path().join("ones.npy")).unwrap();
    let options = npyz::WriteOptions::new().default_dtype().shape(&[600, 600]);
    let mut writer = options.writer(std::io::BufWriter::new(file)).begin_nd().unwrap();
    writer.extend(std::iter::repeat_n(1.0_f32 / 600.0, 600 * 600)).unwrap();
    writer.finish().unwrap();
    let ring = "ab,bc,cd,de,ef,fg,gh,hi,ij,jk,kl,la";
    let arguments = format!("einsum {ring} --device cpu{}", " ones.npy".repeat(12));

    assert_eq!(cutensor(&arguments).current_dir(&folder).exits(0).err, "");
    let mut on_terminal = std::process::Command::new("script");
    on_terminal.args(["-qec", &format!("'{}' {arguments}", crate::run::binary()), "/dev/null"]);
    assert_mentions(&on_terminal.env("TERM", "xterm").current_dir(&folder).exits(0).out, &["0%"]);
}

#[test]
fn a_precision_is_allowed_where_it_applies() {
    assert_eq!(cutensor("einsum ij,ij f4.npy f4.npy --precision TF32").exits(0).out, "75\n");
    cutensor("einsum ij,ij f8.npy f8.npy --precision tf32").fails_with(&["does not apply to f64"]);
}
