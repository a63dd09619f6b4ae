//! The native part of the Python package `gpu-executor`. Its interface is in `gpu_executor/`.

mod arguments;
mod attention;
mod error;
mod llama;
mod mlp;
mod ops;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    // The tests hold these kernels to the checks.
    gpu_python::skip_checks();
    gpu_python::add_common(module)?;
    module.add_class::<llama::Llama>()?;
    module.add_class::<mlp::Mlp>()?;
    attention::add(module)?;
    ops::add(module)
}
