//! The executor: roles, run queues, spawning, time and requests.
//!
//! [`Condition`] is the trait for something that a run queue can watch, and [`Shared`] for a `#[shared]` parameter. Both are open.

pub(crate) mod entry;
pub mod float;
pub mod fmt;
pub(crate) mod forms;
pub mod future;
pub(crate) mod group;
mod instant;
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) mod kernel;
pub(crate) mod lanes;
mod member;
pub(crate) mod plain;
pub(crate) mod plan;
pub(crate) mod queue;
pub(crate) mod reduce;
pub(crate) mod requests;
pub(crate) mod role;
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) mod shape;
pub(crate) mod shared;
mod size;
pub(crate) mod spawn;
pub(crate) mod sync;
pub(crate) mod take;
pub mod time;
pub(crate) mod transfer;
mod until;
pub(crate) mod wait;

pub use forms::{Task, yield_now};
pub use group::{Caller, Group, Warp, Warpgroup};
#[cfg(not(target_arch = "nvptx64"))]
pub use kernel::Kernel;
pub use member::{Urgent, urgent};
pub use plain::{PerThread, thread};
pub use queue::{Condition, Watch};
pub use requests::{Answer, Payload, Reply, Request, Requests, Team};
pub use role::{Roles, Work};
pub use shared::{Owned, Place, Scratch, Share, Shared, Size};
pub use spawn::{Aborted, Backlog, Full, Job, JoinHandle, Pool, Serve, Spawner, SpawnerShare, Worker};
pub use until::{retry, until};
