//! Why a pass has failed.

use std::fmt;

/// Why a pass has failed.
#[derive(Clone, Debug)]
pub struct Error(pub(crate) String);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// For PTX that no tested compiler writes.
    pub(crate) fn unknown(what: impl fmt::Display) -> Self {
        Self(format!(
            "gpu-executor does not know this form of PTX, which a newer Rust than the tested ones may have written: {what}"
        ))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
