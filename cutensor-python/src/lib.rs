//! `cutensor_rs._native`: the library's calls, on arrays that are ready for them.
//!
//! NumPy's rules for types, `out` and odd arrays are in the Python files beside it.

#![cfg(feature = "python")]

#[macro_use]
mod element;

mod array;
mod device;
mod dlpack;
mod einsum;
mod error;
mod fork;
mod linalg;
mod network;
mod tensor;
mod work;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        array::is_usable,
        device::stream,
        einsum::{copy, einsum, plain_einsum},
        fork::{after_fork_in_child, after_fork_in_parent, before_fork},
        linalg::{eigh, qr, singular_values, svd},
        network::{Network, Plan},
        tensor::Tensor,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
