//! Compiles the kernels for the GPU. `cargo xtask check-kernels` checks their machine code.

fn main() {
    gpu_executor_build::kernels_unchecked();
}
