//! The order of a device's work.
//!
//! Each piece of work only ever waits for work that was given before it, so there is no cycle.
//!
//! Blocks that wait for each other must all run at once, so such kernels are **tenants** of a number of
//! SMs. A new tenant waits for enough earlier ones that it fits beside the rest. Of any tenants
//! that can run together, the newest therefore fits beside all the others. A kernel whose blocks are independent
//! can make do with one SM, and is a tenant of that.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::stream::Hold;
use super::{Access, Guest, Mark, Outcome, StreamState};
use crate::Result;
use crate::driver::Variant;

/// Its lock is held while work is given to a stream, which the driver may delay until every kernel has ended.
/// So nothing that makes a resident kernel leave needs it.
#[derive(Default)]
pub struct Order {
    /// The oldest first.
    pub(super) tenants: Vec<Tenant>,
    /// The kernels that are loaded, and whether each has been launched.
    pub(super) loaded: BTreeMap<Variant, bool>,
    /// What the first launch of each still waits for, under a deadline.
    pub(super) ahead: BTreeMap<Variant, Vec<Mark>>,
    pub(super) loading: Option<(Variant, Arc<OnceLock<Result<()>>>)>,
}

pub(super) struct Tenant {
    pub(super) processors: u32,
    pub(super) end: Mark,
    pub(super) service: Option<Arc<dyn Guest>>,
}

impl Order {
    /// The point after a command that is about to be given to `stream`, until which that holds what it accesses.
    pub fn advance(
        &mut self,
        stream: &Arc<StreamState>,
        accesses: &[Access],
        outcome: &Arc<Outcome>,
    ) -> Mark {
        stream.advance(
            accesses.iter().map(|access| access.allocation.clone() as Arc<dyn Hold>).collect(),
            outcome,
        )
    }

    /// Tells every resident kernel to leave. None returns while this is locked.
    pub fn dismiss_all(&mut self) {
        // A stay that has ended would have its kernel's next one leave, which may be the very one that is being launched.
        self.forget_ended();
        self.tenants.iter().flat_map(|tenant| &tenant.service).for_each(|service| service.dismiss());
    }

    /// How many SMs the tenants take that have not ended.
    pub fn processors_taken(&self) -> u32 {
        self.tenants.iter().filter(|tenant| !tenant.end.is_done()).map(|tenant| tenant.processors).sum()
    }

    /// Tells whether that was all of them.
    pub(super) fn forget_ended(&mut self) -> bool {
        self.tenants.retain(|tenant| !tenant.end.is_done());
        self.tenants.is_empty()
    }
}
