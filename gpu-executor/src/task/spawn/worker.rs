//! A warp that runs a pool's jobs, each as a task in one of its slots.

use core::pin::Pin;
use core::task::Poll;

use super::intake::Intake;
use super::{Backlog, Inboxes, Job, Spawner};
use crate::raw::arch::{self, clock};
use crate::raw::probe::{self, Kind};
use crate::task::Owned;
use crate::task::forms::Alone;
use crate::task::member::Member;
use crate::task::queue::Round;
use crate::{Warp, Work};

/// A worker runs up to this many of its own jobs in a round, as long as each ends in its first poll...
const BATCH: u32 = 8;
/// ...and takes less than this.
const QUICK_NS: u32 = 4000;

/// One warp's part in a [`Pool`](super::Pool). It keeps the pool open until it serves.
#[must_use = "a worker runs nothing until its role returns `serve(..)`"]
pub struct Worker<J: Job> {
    spawner: Spawner<J>,
    backlog: Option<Backlog<J>>,
}

// SAFETY: it does nothing until a role has taken its share.
unsafe impl<J: Job> Owned for Worker<J> {
    type Group = Warp;

    unsafe fn open(&mut self, _: Self::Group) {
        probe::role(Kind::Took, self.spawner.inboxes().share(self.index()));
    }
}

impl<J: Job> Worker<J> {
    pub(super) fn new(inboxes: Inboxes, index: u32) -> Self {
        Self { spawner: Spawner::new(inboxes, index, 0), backlog: None }
    }

    /// Its index in the pool.
    pub fn index(&self) -> u32 {
        self.spawner.worker()
    }

    /// A spawner that fills this worker's inbox, for another task of its warp.
    pub fn spawner(&self) -> Spawner<J> {
        self.spawner.clone()
    }

    /// Shares work with the same pool in every other block. All workers of all blocks must do so.
    ///
    /// Jobs that are detached and not pinned then move to the backlog when a worker anywhere is idle, or when
    /// their inbox is full. The pool ends when it has in every block.
    pub fn sharing(self, backlog: Backlog<J>) -> Self {
        const { assert!(J::COPY, "a job that holds an `Output` or has a destructor cannot go to another block") };
        Self { backlog: Some(backlog), ..self }
    }

    /// The tasks for this warp's role: up to `SLOTS` jobs at once, each run by a future from `handler`.
    ///
    /// A job that awaits its child keeps its slot meanwhile, so recursion needs a slot for each level, and some
    /// to spare where workers steal. If every job of the pool waits for one that cannot start, the kernel panics
    /// after about a second and names the limit. Detached children need no slot of their parent's.
    pub fn serve<const SLOTS: usize, F, H>(self, handler: H) -> Serve<J, H, SLOTS>
    where
        F: Future<Output = J::Output>,
        H: FnMut(Spawner<J>, J) -> F,
    {
        const { assert!(SLOTS >= 1 && SLOTS <= 31, "a worker has 1 to 31 slots") };
        Serve { intake: Intake::new(self.spawner.inboxes(), self.index(), self.backlog), handler }
    }
}

/// A [`Worker`] at work. Return it from its role, alone or in a tuple with other tasks.
#[must_use = "return it from the worker's role"]
pub struct Serve<J, H, const SLOTS: usize> {
    intake: Intake<J, SLOTS>,
    handler: H,
}

/// Task `first` is the intake, and the slots follow it.
impl<J: Job, F: Future<Output = J::Output>, H: FnMut(Spawner<J>, J) -> F, const SLOTS: usize> Member
    for Serve<J, H, SLOTS>
{
    const TASKS: u32 = 1 + SLOTS as u32;
    type Futures = [Option<F>; SLOTS];
    type State = Self;

    fn split(self, first: u32) -> (Self::Futures, Self) {
        probe::start::<Worker<J>>(first, 0);
        (core::array::from_fn(|_| None), self)
    }

    #[inline]
    fn poll(
        mut slots: Pin<&mut Self::Futures>,
        Self { intake, handler }: &mut Self,
        round: &mut Round,
        first: u32,
    ) {
        let mut takes = round.due() & 1 << first != 0;
        let mut aborted = if takes { intake.read_mail() } else { 0 };
        let mut due = round.due() >> first >> 1 & Intake::<J, SLOTS>::ALL | aborted;
        let mut batch = if round.has_urgent() { 1 } else { BATCH };
        loop {
            // Whether the intake has more to do.
            let mut is_ready = false;
            let (mut started, mut start) = (0, 0);
            if takes && let Some((number, spawner, job)) = intake.poll::<F>(round, first) {
                slot(slots.as_mut(), number).set(Some(handler(spawner, job)));
                round.start(first + 1 + number);
                (started, start, is_ready) = (1 << first << 1 << number, clock::nanoseconds() as u32, true);
                due |= 1 << number;
            }
            is_ready |= due != 0 && intake.stir();
            while due != 0 {
                let number = due.trailing_zeros();
                due &= due - 1;
                let (task, mut slot) = (first + 1 + number, slot(slots.as_mut(), number));
                let mut result = None;
                probe::resume(task);
                if aborted & 1 << number == 0 {
                    // SAFETY: only a live task is due, and its slot holds it. A test would cost a load.
                    let future = unsafe { slot.as_mut().as_pin_mut().unwrap_unchecked() };
                    match round.with_context(task, |context| future.poll(context)) {
                        Poll::Ready(output) => result = Some(output),
                        Poll::Pending => {
                            round.suspend(task);
                            continue;
                        }
                    }
                }
                slot.set(None);
                intake.finish(number, result);
                round.end(task);
                is_ready = true;
            }
            (aborted, batch) = (0, batch - 1);
            let is_quick = || arch::agreed((clock::nanoseconds() as u32).wrapping_sub(start) < QUICK_NS);
            takes = started & !round.live() != 0 && batch > 0 && is_quick() && intake.has_own();
            if !takes {
                if is_ready {
                    round.wake(first);
                }
                return;
            }
        }
    }
}

fn slot<F, const SLOTS: usize>(slots: Pin<&mut [Option<F>; SLOTS]>, number: u32) -> Pin<&mut Option<F>> {
    // SAFETY: the array is never moved from, and its items are reached only through this.
    unsafe { slots.map_unchecked_mut(|slots| &mut slots[(number as usize).min(SLOTS - 1)]) }
}

impl<J: Job, F: Future<Output = J::Output>, H: FnMut(Spawner<J>, J) -> F, const SLOTS: usize> Work
    for Serve<J, H, SLOTS>
{
    fn run(self, alone: Alone) {
        (self,).run(alone);
    }
}
