//! Why kernels could not be built or checked.

use std::path::Path;
use std::{env, fmt};

/// Why kernels could not be built or checked.
#[derive(Debug)]
#[doc(hidden)]
pub struct Error(pub(crate) String);

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;

impl From<gpu_executor_ptx::Error> for Error {
    fn from(error: gpu_executor_ptx::Error) -> Self {
        Self(error.to_string())
    }
}

pub fn variable(name: &str) -> Result<String> {
    env::var(name).map_err(|_| Error(format!("{name} is not set: call this from a build script")))
}

pub fn about(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Error(format!("{}: {error}", path.display()))
}
