//! Compiles the kernels for the GPU.

fn main() {
    if std::env::var_os("CARGO_FEATURE_KERNELS").is_some() {
        gpu_executor_build::kernels();
    }
}
