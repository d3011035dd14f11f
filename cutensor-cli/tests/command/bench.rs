//! `cutensor bench`. Nothing here depends on how long anything took.

use crate::run::{Expect, assert_mentions, cutensor};

#[test]
fn each_type_is_timed_with_its_own_flops() {
    for (name, flops) in [("f16", "4.800e1"), ("bf16", "4.800e1"), ("complex128", "1.920e2")] {
        let arguments =
            format!("bench ij,jk->ik i=2 j=3 k=4 --type {name} --device cpu --seconds 0");
        assert_mentions(&cutensor(&arguments).exits(0).out, &[flops, "\nCPU ", "  cpu\n"]);
    }
}

#[test]
fn a_shape_that_cannot_run_is_an_error() {
    cutensor("bench ij,jk i=2 j=3").fails_with(&["label k has no extent"]);
    cutensor("bench ij,ij-> ij=100000000").fails_with(&["out of memory"]);
}

#[test]
fn a_precision_is_allowed_where_it_applies() {
    let bench = |rest| cutensor(&format!("bench ij,jk ijk=2 --device cpu --seconds 0 {rest}"));
    assert_mentions(&bench("--precision tf32x3").exits(0).out, &["\nCPU "]);
    bench("--precision bf16 --type f64").fails_with(&["does not apply to f64"]);
}
