//! Which troubles fail the build, and which only leave kernels out.

#[path = "../build/policy.rs"]
mod policy;

use cutensor_toolkit::{Error, Flaw};
use policy::{Trouble, capabilities, requested_capabilities};

const CUDA_13: &[u32] = &[75, 80, 86, 87, 89, 90, 100];

fn chosen(list: &str, offered: &[u32]) -> Result<Vec<u32>, Trouble> {
    let flaw = |sm| Flaw { cause: format!("nvcc lacks sm_{sm}"), fix: "get another".to_owned() };
    let check_card = |sm| if offered.contains(&sm) { Ok(()) } else { Err(flaw(sm)) };
    capabilities(requested_capabilities(list)?, check_card)
}

#[track_caller]
fn assert_fails(trouble: Trouble, words: &[&str]) {
    let named = matches!(&trouble, Trouble::Fail(why) if words.iter().all(|w| why.contains(w)));
    assert!(named, "{trouble:?}");
}

#[track_caller]
fn assert_skips_and_advises(trouble: Trouble) {
    let advised = matches!(&trouble, Trouble::Skip(why) if why.contains("cargo xtask setup"));
    assert!(advised, "{trouble:?}");
}

#[test]
fn the_default_architectures_are_those_that_nvcc_knows() {
    assert_eq!(chosen("", CUDA_13), Ok(vec![80, 86, 90]));
    assert_eq!(chosen("", &[70, 80, 86]), Ok(vec![80, 86]));
}

#[test]
fn a_list_is_taken_in_the_spellings_that_packagers_use() {
    for list in ["80;90", "90a, 80", "8.0 9.0", "80-real;90-real;90-virtual", "sm_80;sm_90;"] {
        assert_eq!(chosen(list, CUDA_13), Ok(vec![80, 90]), "{list}");
    }
}

#[test]
fn a_wrong_list_fails_the_build() {
    assert_fails(chosen("80;ampere", CUDA_13).unwrap_err(), &["CUTLASS_NVCC_ARCHS", "ampere"]);
    assert_fails(chosen("61;80", CUDA_13).unwrap_err(), &["CUTLASS_NVCC_ARCHS", "sm_61"]);
}

#[test]
fn none_builds_nothing() {
    assert!(matches!(chosen("none", CUDA_13), Err(Trouble::Skip(_))));
}

#[test]
fn a_missing_tool_leaves_kernels_out_but_a_wrong_setting_fails() {
    let missing = Error::NotFound { what: "nvcc", setting: "CUDA_HOME", tried: Vec::new() };
    assert_skips_and_advises(missing.into());
    let (value, cause) = ("/nowhere".to_owned(), "it is empty".to_owned());
    let wrong = Error::BadSetting { setting: "CUDA_HOME", value, cause };
    assert_fails(wrong.into(), &["CUDA_HOME", "/nowhere", "it is empty"]);
}

#[test]
fn an_old_tool_fails_the_build_only_if_a_setting_chose_it() {
    assert_eq!(Trouble::unusable(None, "too old"), Trouble::Skip("too old".to_owned()));
    assert_fails(Trouble::unusable(Some("CUDACXX"), "too old"), &["CUDACXX", "too old"]);
}
