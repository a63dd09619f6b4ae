//! What the tasks of one block wait for each other with. Between blocks there is [`Counter`](crate::Counter).
//!
//! Declare these as `#[shared]` parameters. All but [`Oneshot`] are handles that can be copied into any role or
//! job, and each method takes the caller's task handle. What a task did before it signalled is visible to a task
//! that has waited for that signal.

pub use crate::pipe::oneshot::{Oneshot, OneshotReceiver, OneshotSender};
pub use crate::task::sync::*;
