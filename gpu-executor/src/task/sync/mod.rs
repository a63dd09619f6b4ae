//! What the tasks of one block wait for each other with. The crate's `sync` shows these.

mod barrier;
mod channel;
mod event;
mod monitor;
mod mutex;
mod semaphore;

pub use barrier::Barrier;
pub use channel::{Channel, Closed, TryRecvError, TrySendError};
pub use event::Event;
pub use mutex::{Mutex, MutexGuard};
pub use semaphore::{Permit, Semaphore};
