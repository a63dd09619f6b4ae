//! Drivers and GPUs that are not at hand. Each case is a process with a stand-in for NVIDIA's library, which also checks
//! that every call would be legal beside a capture.

#![cfg(target_os = "linux")]

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use cudarc::driver::sys;
use gpu_host::{Backend, Device, Error, Serving};
use gpu_test_kernels::exchange::chain_in_place;
use gpu_test_kernels::faults::panics;
use gpu_test_kernels::relay::finds_sent;
use gpu_test_kernels::resident::echo;

/// Has rustfmt and clippy see it. It is built by itself.
#[cfg(clippy)]
mod stand_in;

const CASE: &str = "GPU_TESTS_CASE";

/// Runs `check` in a process of its own for each case, with the stand-in's settings and the case's words.
fn with_stand_in(cases: &[(&[(&str, &str)], &str)], check: impl FnOnce(&str)) {
    static FOLDER: LazyLock<&Path> = LazyLock::new(|| {
        let folder = Path::new(concat!(env!("CARGO_TARGET_TMPDIR"), "/driver"));
        std::fs::create_dir_all(folder).unwrap();
        let mut rustc = Command::new("rustc");
        rustc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/driver/stand_in.rs"));
        rustc.args(["--crate-type=cdylib", "--edition=2024", "-o"]).arg(folder.join("libcuda.so"));
        assert!(rustc.status().unwrap().success());
        folder
    });
    if let Ok(words) = std::env::var(CASE) {
        return check(&words);
    }
    for (settings, words) in cases {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--exact", std::thread::current().name().unwrap()]).envs(settings.iter().copied());
        let output = child.env(CASE, words).env("LD_LIBRARY_PATH", *FOLDER).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && text.contains("1 passed"), "{text}");
    }
}

#[track_caller]
fn says(error: Error, words: &str) {
    assert!(error.to_string().contains(words), "\"{error}\" should say \"{words}\"");
}

#[test]
fn each_lack_is_named() {
    let cases: [(&[_], _); 7] = [
        (&[("VERSION", "11080")], "supports CUDA 11.8, and 12.4 is needed"),
        (&[("INIT", "100"), ("COUNT", "0")], "finds no GPU"),
        (&[("COUNT", "0")], "finds no GPU"),
        (&[("INIT", "803")], "cuInit failed: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
        (&[("MAJOR", "7"), ("MINOR", "5")], "the Fake has compute capability 7.5"),
        (&[("POOLS", "0")], "the Fake has no memory pools"),
        (&[("PAIRS", "0")], "no room on it for a block"),
    ];
    with_stand_in(&cases, |words| {
        let Err(error @ Error::Unavailable(_)) = Device::open(Backend::Cuda) else { panic!("it opened") };
        says(error, words);
        assert!(Device::gpus().is_err() && Device::open(Backend::Auto).unwrap().to_string().contains(words));
    });
}

#[test]
fn room_and_numbers_come_from_the_driver() {
    let cases: [(&[_], _); 3] = [
        (&[], "8 8"),
        (&[("PAIRS", "3"), ("NSMID", "12")], "6 12"),
        (&[("MAJOR", "8"), ("PAIRS", "0")], "8 8"),
    ];
    with_stand_in(&cases, |words| {
        let device = Device::gpu(0).unwrap();
        assert_eq!(format!("{} {}", device.processors(), device.processor_numbers()), words);
    });
}

#[test]
fn the_driver_refuses_blocks_that_could_not_all_run() {
    with_stand_in(&[(&[("ROOM", "5")], "the driver has no room for 6 of")], |words| {
        let device = Device::gpu(0).unwrap();
        let coupled =
            |blocks| device.launch(chain_in_place(), blocks, (device.exchange((64, 64)),)).map(drop).sync();
        says(coupled(6).unwrap_err(), words);
        let resident = futures_executor::block_on(device.resident(echo(), (0u64,), Serving::new().blocks(6)));
        says(resident.unwrap().call_blocking(1).unwrap_err(), words);
        coupled(5).unwrap();
        device.launch(panics(), 100, (100, 0)).sync().unwrap();
    });
}

#[test]
fn no_stay_begins_until_its_relay_has_been_cleared() {
    with_stand_in(&[(&[("FILL", "1")], "cuMemsetD8Async failed")], |words| {
        let device = Device::gpu(0).unwrap();
        let relay = device.relay((1, 16)).sync().unwrap().left_clear();
        let resident = device.resident(finds_sent(), (relay,), Serving::new().blocks(1));
        let resident = futures_executor::block_on(resident).unwrap();
        for _ in 0..3 {
            says(resident.call_blocking(()).unwrap_err(), words);
        }
    });
}

#[test]
fn a_rejected_module_comes_with_the_compilers_log() {
    with_stand_in(&[(&[("REJECTS", "1")], "for the kernel `panics`\nline 7: oops")], |words| {
        says(Device::gpu(0).unwrap().launch(panics(), 1, (1, 0)).sync().unwrap_err(), words);
    });
}

#[test]
fn the_callers_capture_mode_is_put_back() {
    with_stand_in(&[(&[], "")], |_| {
        let device = Device::gpu(0).unwrap();
        device.launch(panics(), 1, (1, 0)).sync().unwrap();
        device.release_unused_memory().unwrap();
        let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the pointer is to a local.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
        assert_eq!(mode, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL);
    });
}

/// For the CUDA runtime, that says which GPU its user has picked.
#[test]
fn the_callers_context_is_put_back() {
    with_stand_in(&[(&[], "")], |_| {
        let (theirs, mut current) = (std::ptr::without_provenance_mut(2), std::ptr::null_mut());
        // SAFETY: the stand-in only keeps the number, and runs nothing.
        unsafe {
            sys::cuCtxSetCurrent(theirs);
            let device = Device::gpu(0).unwrap();
            device.launch(panics(), 1, (1, 0)).sync().unwrap();
            device.issue(0, device.launch(chain_in_place(), 1, (device.exchange((64, 64)),))).unwrap();
            sys::cuCtxGetCurrent(&mut current);
        }
        assert_eq!(current, theirs);
    });
}

/// The other library may free the kernel's memory as soon as it returns.
#[test]
fn an_issued_kernel_that_is_given_up_has_trapped_by_the_return() {
    with_stand_in(&[(&[("HANGS", "1"), ("GPU_EXECUTOR_DEADLINE", "0.05")], "the device is lost")], |words| {
        let device = Device::gpu(0).unwrap();
        // SAFETY: the stand-in runs nothing.
        unsafe {
            says(device.issue(0, device.launch(panics(), 1, (1, 0))).unwrap_err(), words);
            sys::cuCtxSetCurrent(std::ptr::without_provenance_mut(1));
            sys::cuThreadExchangeStreamCaptureMode(
                &mut sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED,
            );
            assert_eq!(sys::cuStreamQuery(std::ptr::null_mut()), sys::CUresult::CUDA_ERROR_LAUNCH_FAILED);
        }
    });
}
