//! What Python's import runs.

use std::ffi::{CString, c_void};

use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::definition::Definition;
use crate::error::{HangError, KernelError, PanicError, RaceError};
use crate::kernel::Kernel;
use crate::timeline::Timeline;

macro_rules! script {
    ($name:literal) => {
        ($name, include_str!(concat!("../python/", $name, ".py")))
    };
}

/// Each imports only those before it.
const SCRIPTS: [(&str, &str); 5] = [
    script!("_libraries"),
    script!("_operators"),
    script!("_shapes"),
    script!("_residents"),
    script!("_kernels"),
];

/// That of the package that has this module.
fn package(module: &Bound<PyModule>) -> PyResult<String> {
    let name = module.name()?.to_string();
    Ok(name.rsplit_once('.').map_or(&*name, |(package, _)| package).into())
}

/// Adds the exceptions and `timeline`, and makes the Python side modules of the same package.
pub fn add_common(module: &Bound<PyModule>) -> PyResult<()> {
    let (py, package) = (module.py(), package(module)?);
    let classes: [Bound<PyType>; _] = [
        py.get_type::<KernelError>(),
        py.get_type::<PanicError>(),
        py.get_type::<RaceError>(),
        py.get_type::<HangError>(),
        py.get_type::<Timeline>(),
    ];
    for class in classes {
        // So that pickle finds it.
        class.setattr("__module__", &package)?;
        module.add(class.name()?, class)?;
    }
    for (name, code) in SCRIPTS {
        let [code, file, path] =
            [code.into(), format!("gpu-python/{name}.py"), format!("{package}.{name}")].map(CString::new);
        module.setattr(name, PyModule::from_code(py, &code?, &file?, &path?)?)?;
    }
    Ok(())
}

#[pymodule]
fn _gpu_python(module: &Bound<PyModule>) -> PyResult<()> {
    add_common(module)?;
    let kernels: Vec<_> = inventory::iter::<Definition>().map(Kernel::new).collect();
    module.getattr("_kernels")?.call_method1("export", (module, package(module)?, kernels)).map(drop)
}

/// The module's definition, which takes the name that it is imported by.
///
/// # Safety
///
/// Only Python's import may call it.
pub unsafe fn init() -> *mut c_void {
    // SAFETY: the caller's promise.
    unsafe { _gpu_python::__pyo3_init().cast() }
}
