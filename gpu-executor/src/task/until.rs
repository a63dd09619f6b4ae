//! Futures of conditions that users define.

use crate::raw::probe::Kind;
use crate::task::queue::{Condition, Never};
use crate::task::wait;
use crate::{Group, Task};

/// Waits until `condition` holds. Cancelling it has no effect.
///
/// In a task that has its warps to itself this is a loop of [`Condition::holds_soon`]. Otherwise a lane watches for it while
/// other tasks run. An abort ends the wait, and the report of a hang names it.
pub fn until<G: Group>(_: G, condition: impl Condition) -> impl Task<Output = ()> {
    wait::until::<G, _, _>(|| Kind::Other, condition, drop)
}

/// Calls `attempt` until it succeeds. When it fails, it gives the condition on which another is worth making.
///
/// It is called at every poll, and must have the same outcome on all warps of the task.
pub fn retry<G: Group, C: Condition, T>(
    _: G,
    mut attempt: impl FnMut() -> Result<T, C>,
) -> impl Task<Output = T> {
    wait::retry::<G, _, _, _>(|| Kind::Other, move || attempt().map_err(|condition| (condition, Never)))
}
