//! Tells `gpu-executor-build` that a crate depends on this one, so that `#[kernel]` lists its kernels.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=present=1");
}
