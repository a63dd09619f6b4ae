//! Tells `gpu-executor-build` where this crate and its parts lie, so that kernels are built with the same ones.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let own = [("root", "CARGO_MANIFEST_DIR"), ("macros", "DEP_GPU_EXECUTOR_MACROS_ROOT")];
    // The GPU's build has no simulator.
    for (key, variable) in own.into_iter().chain([("sim", "DEP_GPU_EXECUTOR_SIM_ROOT")]) {
        println!("cargo::metadata={key}={}", std::env::var(variable).unwrap_or_default());
    }
}
