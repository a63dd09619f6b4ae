//! Makes a Python module of a crate's kernels. Each becomes a function, and a PyTorch operator.
//!
//! ```ignore
//! // In src/lib.rs of a `cdylib`, which maturin builds:
//! #[cfg(not(target_arch = "nvptx64"))]
//! gpu_python::module!();
//! ```
//!
//! The Rust side checks a call's arrays and launches it. The Python side, in `python/`, allocates outputs and registers the
//! operators. Everything but [`module!`] is for `#[kernel]` and for the package `gpu-executor`.

mod array;
mod call;
mod definition;
mod devices;
mod dtype;
mod error;
mod family;
mod kernel;
mod kinds;
mod module;
mod parameters;
mod resident;
mod timeline;
mod wait;

#[doc(hidden)]
pub use {
    array::Array,
    call::{Call, Library},
    definition::Definition,
    devices::{Place, open_own, skip_checks},
    dtype::{Dtype, Typed},
    error::raise,
    inventory::submit,
    module::{add_common, init},
    resident::{Home, Items, Settings},
    wait::wait,
};

/// Makes this crate a Python module of its own name, with a function for each of its kernels.
#[macro_export]
macro_rules! module {
    () => {
        #[unsafe(export_name = concat!("PyInit_", env!("CARGO_CRATE_NAME")))]
        unsafe extern "C" fn __python_module() -> *mut ::core::ffi::c_void {
            // SAFETY: only Python's import calls this.
            unsafe { $crate::init() }
        }
    };
}
