//! Compiles the kernels for the GPU.

fn main() {
    if ["CARGO_FEATURE_EVERYDAY", "CARGO_FEATURE_KERNELS"].iter().any(|name| std::env::var_os(name).is_some())
    {
        gpu_executor_build::kernels();
    }
}
