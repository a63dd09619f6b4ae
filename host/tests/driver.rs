//! What opening a GPU says about a driver that cannot give one. Each case has a stand-in for NVIDIA's library.

#![cfg(target_os = "linux")]

use std::process::Command;

use gpu_host::{Backend, Device, Error};

const EXPECTED: &str = "GPU_HOST_EXPECTED";
const DRIVER: &str = r#"
    fn setting(name: &str) -> i32 { std::env::var(name).unwrap().parse().unwrap() }
    #[no_mangle] extern "C" fn cuDriverGetVersion(version: &mut i32) -> i32 { *version = setting("VERSION"); 0 }
    #[no_mangle] extern "C" fn cuInit(_: u32) -> i32 { setting("INIT") }
    #[no_mangle] extern "C" fn cuDeviceGetCount(count: &mut i32) -> i32 { *count = setting("COUNT"); 0 }
    #[no_mangle] extern "C" fn cuGetErrorString(_: i32, _: usize) -> i32 { 1 }
    #[no_mangle] extern "C" fn cuDeviceGet(_: usize, _: i32) -> i32 { 0 }
    #[no_mangle] extern "C" fn cuDeviceGetName(name: &mut [u8; 3], _: i32, _: i32) -> i32 { *name = *b"T4\0"; 0 }
    #[no_mangle] extern "C" fn cuDeviceGetAttribute(value: &mut i32, which: i32, _: i32) -> i32 {
        *value = if which == 75 { 7 } else { 5 };
        0
    }
"#;

#[test]
fn each_lack_is_named() {
    if let Ok(words) = std::env::var(EXPECTED) {
        let Err(Error::Unavailable(reason)) = Device::open(Backend::Cuda) else { panic!("it opened") };
        assert!(reason.contains(&words), "\"{reason}\" should say \"{words}\"");
        assert!(Device::gpus().is_err() && Device::open(Backend::Auto).unwrap().to_string().contains(&words));
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (source, library) = (folder.path().join("cuda.rs"), folder.path().join("libcuda.so"));
    std::fs::write(&source, DRIVER).unwrap();
    assert!(
        Command::new("rustc")
            .arg("--crate-type=cdylib")
            .arg(source)
            .arg("-o")
            .arg(library)
            .status()
            .unwrap()
            .success()
    );
    for ([version, init, count], words) in [
        ([11080, 0, 1], "supports CUDA 11.8, and 12.4 is needed"),
        ([12080, 100, 0], "finds no GPU"),
        ([12080, 0, 0], "finds no GPU"),
        ([12080, 803, 1], "cuInit failed: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
        ([12080, 0, 1], "the T4 has compute capability 7.5"),
    ] {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.envs(
            [("VERSION", version), ("INIT", init), ("COUNT", count)]
                .map(|(name, value)| (name, value.to_string())),
        );
        let output = child.env(EXPECTED, words).env("LD_LIBRARY_PATH", folder.path()).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && text.contains("1 passed"), "{text}");
    }
}
