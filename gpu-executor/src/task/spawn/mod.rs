//! Spawning: pools of worker warps, and the jobs that they run as tasks.
//!
//! A job is a message, and a worker has one handler that makes a future of it. So polling calls no function
//! through a pointer, a job can spawn jobs of its own type, and a job that has not started can move to another
//! warp or block. One that has started stays where it is, in one of its worker's slots.
//!
//! | File | Holds |
//! |---|---|
//! | `inboxes` | A pool's shared memory, and the life of a record in it |
//! | `spawner`, `handle` | Queueing a job, and awaiting its result |
//! | `worker`, `intake` | Polling the slots, and finding work for them |
//! | `backlog` | The queue between blocks |
//! | `stall` | Noticing that a pool can never go on |

mod backlog;
mod handle;
mod inboxes;
mod intake;
mod job;
mod spawner;
mod stall;
mod worker;

pub use backlog::{Backlog, backlog_words};
pub use handle::{Aborted, JoinHandle};
use inboxes::Inboxes;
pub use job::Job;
pub use spawner::{Full, Spawner, SpawnerShare};
pub use worker::{Serve, Worker};

use crate::task::shared::Ending;
use crate::task::{Place, Size};
use crate::{Share, Shared};

/// `WORKERS` warps that run jobs `J`, each with an inbox for `PLACES` jobs and results.
///
/// The pool ends when every [`Spawner`] has been dropped and every job has ended. A worker gives spawners to the
/// tasks of its own warp, and `spawners` are for other roles. Every share must be taken.
///
/// ```
/// use gpu_executor::{Job, Message, Pool, Roles, Spawner, Warp, Worker, task};
///
/// #[derive(Message)]
/// struct Fibonacci(u32);
///
/// impl Job for Fibonacci {
///     type Output = u32;
/// }
///
/// #[task]
/// async fn fibonacci(spawner: Spawner<Fibonacci>, Fibonacci(n): Fibonacci) -> u32 {
///     if n < 2 {
///         return n;
///     }
///     let first = spawner.spawn(Fibonacci(n - 1)).await;
///     let second = spawner.spawn(Fibonacci(n - 2)).await;
///     first.await.unwrap_or(0) + second.await.unwrap_or(0)
/// }
///
/// fn workers(pool: Pool<Fibonacci, 4>) -> impl Roles {
///     Warp::roles(pool.workers, |_, worker: Worker<_>| worker.serve::<16, _, _>(fibonacci))
/// }
/// ```
pub struct Pool<J: Job, const WORKERS: usize, const SPAWNERS: usize = 0, const PLACES: u32 = 32> {
    /// One for each warp that serves the pool.
    pub workers: [Share<Worker<J>>; WORKERS],
    /// For other roles, of either kind.
    pub spawners: [SpawnerShare<J>; SPAWNERS],
}

// SAFETY: it gives out only shares, and its barriers order their accesses.
unsafe impl<J: Job, const WORKERS: usize, const SPAWNERS: usize, const PLACES: u32> Shared
    for Pool<J, WORKERS, SPAWNERS, PLACES>
{
    const SIZE: Size = {
        assert!(WORKERS >= 1 && WORKERS <= 32, "a pool has 1 to 32 workers");
        assert!(
            PLACES.is_power_of_two() && PLACES <= 256,
            "the places of an inbox are a power of two, up to 256"
        );
        Inboxes::new(Place::START, WORKERS as u32, PLACES).size::<J>()
    };
    const DROPS: bool = core::mem::needs_drop::<J>();

    fn at(place: Place) -> Self {
        let inboxes = Inboxes::new(place, WORKERS as u32, PLACES);
        Self {
            workers: core::array::from_fn(|index| Share::new(Worker::new(inboxes, index as u32))),
            spawners: core::array::from_fn(|index| SpawnerShare::new(inboxes, index as u32)),
        }
    }

    fn init(place: Place) {
        Inboxes::new(place, WORKERS as u32, PLACES).init((WORKERS + SPAWNERS) as u32);
    }

    fn end(place: Place, step: Ending) {
        if Self::DROPS && step == Ending::Discard {
            Inboxes::new(place, WORKERS as u32, PLACES).discard_queued::<J>();
        }
    }

    #[cfg(not(target_arch = "nvptx64"))]
    fn shares(place: Place) -> std::vec::Vec<(std::string::String, u32)> {
        let inboxes = Inboxes::new(place, WORKERS as u32, PLACES);
        let workers = (0..WORKERS).map(|index| std::format!("worker {index}"));
        let names = workers.chain((0..SPAWNERS).map(|index| std::format!("spawner {index}")));
        names.zip(0..).map(|(name, index)| (name, inboxes.share(index))).collect()
    }
}
