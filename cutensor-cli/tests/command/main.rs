//! Drives the real `cutensor` binary.

mod bench;
#[cfg(target_os = "linux")]
mod doctor;
mod einsum;
mod files;
mod on_gpu;
mod path;
mod run;
