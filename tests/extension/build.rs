//! Compiles the kernels for the GPU.

fn main() {
    gpu_executor_build::kernels();
}
