//! What stands in for downloads without the feature `hub`.

use std::path::PathBuf;

use crate::files::Reason;

pub enum Hub {}

impl Hub {
    pub fn new(_: &str, _: bool) -> Result<Self, Reason> {
        Err("this build cannot download models: it needs the feature `hub`".into())
    }

    pub fn lacks(&self, _: &str) -> Reason {
        match *self {}
    }

    pub fn fetch(&self, _: &str) -> Result<Option<PathBuf>, Reason> {
        match *self {}
    }

    pub fn has(&self, _: &str) -> bool {
        match *self {}
    }
}
