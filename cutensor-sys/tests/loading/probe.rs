//! The child process, which searches for cuTENSOR and prints what it finds.

use std::ptr::null_mut;

use cutensor_sys::{Api, Library, cutensorStatus_t, v1};

pub const ARGUMENT: &str = "--probe";
/// The variable that names a program to run as the child, in place of this one.
pub const SETTING: &str = "CUTENSOR_TEST_PROBE";

/// Prints the search's error, or else one `key: value` line for each fact about the library.
pub fn report() {
    // SAFETY: the parent offers only NVIDIA's libraries and fakes whose functions do nothing.
    let library = match unsafe { Library::find() } {
        Ok(library) => library,
        Err(error) => return println!("{error}"),
    };
    println!("path: {}", library.path().display());
    println!("version: {}", library.version());
    println!("cuda: {}", library.cuda_version());
    let (generation, symbols) = match library.api() {
        Api::V1(functions) => (1, functions.symbols()),
        Api::V2(functions) => (2, functions.symbols()),
        api => unreachable!("{api:?} is unknown to the tests"),
    };
    println!("generation: {generation}");
    for (name, available) in symbols {
        match available {
            Ok(()) => println!("has: {name}"),
            Err(reason) => println!("lacks: {reason}"),
        }
    }
    for status in create_handles(library.api()) {
        println!("handle: {}", library.describe(status));
    }
}

/// Tries each way in which this version makes a handle.
fn create_handles(api: Api) -> Vec<cutensorStatus_t> {
    // SAFETY: each function gets room for the handle of its generation.
    unsafe {
        match api {
            Api::V1(functions) => {
                let init = (functions.cutensorInit)(&mut v1::cutensorHandle_t { fields: [0; 512] });
                let create = functions.cutensorCreate.get().map(|create| create(&mut null_mut()));
                std::iter::once(init).chain(create).collect()
            }
            Api::V2(functions) => vec![(functions.cutensorCreate)(&mut null_mut())],
            _ => Vec::new(),
        }
    }
}
