//! What can be spawned.

use crate::Message;

/// The arguments of a task that can be spawned. For several kinds of task in one pool, use an enum.
pub trait Job: Message {
    /// What its [`JoinHandle`](crate::JoinHandle) gives.
    type Output: Message;
}
