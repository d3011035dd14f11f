//! `cutensor doctor`, on sound and broken installations.

mod installation;

use std::process::Command;

use serde_json::json;

use crate::run::{Expect, assert_mentions, cutensor};
use installation::{Driver, Installation};

/// Requires one finding in `list` to have both this cause and this fix.
#[track_caller]
fn finds(doctor: &mut Command, list: &str, cause: &str, fix: &str) {
    let report = doctor.arg("--json").exits(i32::from(list == "problems")).json();
    let has =
        |finding: &serde_json::Value, key, words| finding[key].as_str().unwrap().contains(words);
    let mut findings = report[list].as_array().unwrap().iter();
    assert!(findings.any(|it| has(it, "cause", cause) && has(it, "fix", fix)), "{report:#}");
}

#[test]
fn a_machine_without_a_gpu_is_healthy() {
    let text = cutensor("doctor").env("CUDA_VISIBLE_DEVICES", "").exits(0).out;
    assert_mentions(&text, &["CPU on cpu: passed", "No problem was found"]);

    let report = Installation::with(Driver::WITHOUT_GPU).doctor().arg("--json").exits(0).json();
    assert_eq!((&report["gpus"], &report["problems"]), (&json!([]), &json!([])));
    assert_eq!(report["driver"]["cuda_version"], "13.0");
    assert!(["cutensor", "cudnn"].iter().all(|name| report[name].get("version").is_some()));
}

#[test]
fn a_libcuda_in_the_way_is_named() {
    let stub = Driver { folder: "stubs", version_status: 34, ..Driver::SOUND };
    let quiet_stub = Driver { folder: "stubs", init_status: 34, ..Driver::SOUND };
    let compat = Driver { folder: "compat", init_status: 804, ..Driver::SOUND };
    for (driver, cause) in [
        (stub, "stubs/libcuda.so is a stub"),
        (quiet_stub, "a stub for linking"),
        (compat, "`compat` copy of the driver"),
    ] {
        finds(&mut Installation::with(driver).doctor(), "problems", cause, "LD_LIBRARY_PATH");
    }
}

#[test]
fn a_driver_that_is_old_or_half_updated_is_explained() {
    let old = Installation::with(Driver { version: 11020, ..Driver::SOUND });
    finds(&mut old.doctor(), "problems", "supports CUDA 11.2, and 11.4 is needed", "update");
    let mismatched = Installation::with(Driver { init_status: 803, ..Driver::SOUND });
    finds(&mut mismatched.doctor(), "problems", "CUDA error 803", "reboot");
}

#[test]
fn a_card_that_cannot_be_opened_is_still_described() {
    let text = Installation::with(Driver::SOUND).doctor().exits(1).out;
    assert_mentions(
        &text,
        &["cuda:0, Fake, sm_86, 1.0 GiB", "problem: cuda:0 cannot be used", "fix: "],
    );
}

#[test]
fn a_toolkit_that_does_not_suit_the_card_or_the_driver_is_explained() {
    for (card, version, release, cause, fix) in [
        (86, 13000, "11.0", "CUDA 11.0 is too old for sm_86, which needs 11.1", "newer toolkit"),
        (86, 13000, "11.2", "too old for the kernels, which need 12.0", "CUDARC_CUDA_VERSION"),
        (70, 13000, "13.0", "too new for sm_70: its oldest target is sm_75", "before CUDA 13"),
        (130, 13000, "13.0", "does not know sm_130", "newer toolkit"),
        (
            86,
            12040,
            "13.0",
            "for CUDA 12.4, is too old for what CUDA 13.0 builds",
            "setup --cuda 12",
        ),
    ] {
        let installation = Installation::with(Driver { card, version, ..Driver::SOUND });
        installation.nvcc(release, "75 80 86 90", ":");
        finds(&mut installation.doctor(), "problems", cause, fix);
    }
}

#[test]
fn a_setting_that_would_override_setup_is_named() {
    let installation = Installation::with(Driver { version: 12040, ..Driver::SOUND });
    let nvcc = installation.nvcc("13.0", "86", ":");
    let fix = "unset CUDACXX, run `cargo xtask setup --cuda 12`";
    finds(installation.doctor().env("CUDACXX", nvcc), "problems", "is too old for what", fix);
}

#[test]
fn a_refused_host_compiler_is_a_problem_once_it_is_in_the_way() {
    let installation = Installation::with(Driver::WITHOUT_GPU);
    let refusal =
        "echo 'host_config.h:1: #error -- unsupported GNU version! 12 at most' >&2; exit 1";
    let nvcc = installation.nvcc("12.0", "80", refusal);
    let cause = "refuses the host compiler: unsupported GNU version! 12 at most";
    finds(&mut installation.doctor(), "warnings", cause, "-ccbin");
    finds(installation.doctor().env("CUDACXX", nvcc), "problems", cause, "-ccbin");
}

#[test]
fn a_library_for_another_cuda_or_without_its_dependency_is_explained() {
    let installation = Installation::with(Driver { version: 12040, ..Driver::WITHOUT_GPU });
    installation.library("lib/libcutensor.so.2", "-DBUILT_FOR=13000");
    finds(&mut installation.doctor(), "warnings", "built for CUDA 13.0", "cutensor-cu12");

    installation.library("gone/libcublasLt.so.99", "-DBUILT_FOR=0 -Wl,-soname,libcublasLt.so.99");
    let flags = "-DBUILT_FOR=12000 -Wl,--no-as-needed gone/libcublasLt.so.99";
    installation.library("lib/libcutensor.so.2", flags);
    finds(&mut installation.doctor(), "warnings", "needs libcublasLt.so.99", "install libcublasLt");
}

#[test]
fn each_wrong_setting_is_a_problem() {
    let installation = Installation::with(Driver::WITHOUT_GPU);
    let settings = [
        "CUTENSOR_LIBRARY",
        "CUTENSOR_ROOT",
        "CUTENSOR_CUDNN_ROOT",
        "CUTENSOR_CUSOLVER_ROOT",
        "CUDACXX",
        "CUDA_HOME",
        "CUTLASS_DIR",
        "CUTENSOR_CPU_ISA",
    ];
    for setting in settings {
        finds(
            installation.doctor().env(setting, "/no/such/place"),
            "problems",
            "/no/such/place",
            setting,
        );
    }
}
