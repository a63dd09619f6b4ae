//! What all calls to one resident kernel share.

use std::sync::Arc;

use super::Service;
use crate::runtime::{Runtime, Tally};

pub struct Handle {
    pub runtime: Arc<Runtime>,
    pub service: Arc<Service>,
    /// The calls that could not be sent at once, and have not been yet.
    pub waiting: Arc<Tally>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.service.forget();
        self.runtime.poke(false);
    }
}
