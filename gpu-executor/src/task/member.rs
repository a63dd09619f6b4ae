//! What can share a warp's queue.

use core::pin::Pin;

use crate::raw::probe;
use crate::task::queue::Round;

/// One or more tasks of a queue, numbered from `first` on. Only the first is there at the start.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be one of a role's tasks",
    note = "use a future that returns `()` or `Option<()>`, or a worker's `serve(..)`"
)]
pub trait Member {
    const TASKS: u32;
    const URGENT: bool = false;
    type Futures;
    type State;

    fn split(self, first: u32) -> (Self::Futures, Self::State);

    /// Polls those of its tasks that are due.
    fn poll(futures: Pin<&mut Self::Futures>, state: &mut Self::State, round: &mut Round, first: u32);
}

#[diagnostic::on_unimplemented(message = "a role's task must return `()` or `Option<()>`, not `{Self}`")]
pub trait Ended {}

impl Ended for () {}

impl Ended for Option<()> {}

impl<F: Future<Output: Ended>> Member for F {
    const TASKS: u32 = 1;
    type Futures = Option<F>;
    type State = ();

    fn split(self, number: u32) -> (Option<F>, ()) {
        probe::start::<F>(number, 0);
        (Some(self), ())
    }

    #[inline]
    fn poll(mut task: Pin<&mut Option<F>>, (): &mut (), round: &mut Round, number: u32) {
        if round.due() & 1 << number == 0 {
            return;
        }
        // SAFETY: only a live task is due, and it is still here. A test would slow every poll.
        let future = unsafe { task.as_mut().as_pin_mut().unwrap_unchecked() };
        probe::resume(number);
        if round.with_context(number, |context| future.poll(context)).is_ready() {
            // At once: others may be waiting for its pipes to close.
            task.set(None);
            round.end(number);
        } else {
            round.suspend(number);
        }
    }
}

/// Gives one of a role's tasks a high priority, as a loader should have.
///
/// Once it is ready it waits for at most one poll of another task, however many are ready. It cannot starve
/// them: between two of its polls, one of them has its turn. The queue is scanned after every poll, so each
/// switch on that warp costs more.
pub fn urgent<T: Member>(task: T) -> Urgent<T> {
    Urgent(task)
}

/// See [`urgent`].
#[must_use = "return it from a role, in a tuple with the other tasks"]
pub struct Urgent<T>(T);

impl<T: Member> Member for Urgent<T> {
    const TASKS: u32 = T::TASKS;
    const URGENT: bool = true;
    type Futures = T::Futures;
    type State = T::State;

    fn split(self, first: u32) -> (T::Futures, T::State) {
        self.0.split(first)
    }

    #[inline]
    fn poll(futures: Pin<&mut T::Futures>, state: &mut T::State, round: &mut Round, first: u32) {
        T::poll(futures, state, round, first);
    }
}
