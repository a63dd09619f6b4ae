//! A meeting point for a fixed number of tasks.

use core::marker::PhantomData;

use super::monitor::Monitor;
use crate::raw::probe::Kind;
use crate::task::queue::{Condition, Differs, Never};
use crate::task::{Place, Size, group, wait};
use crate::{Group, Shared, Task};

/// The tasks that have arrived, and how many meetings have ended.
type State = Monitor<2>;

/// A meeting point for `TASKS` tasks, on any warps. It can be used again and again.
#[derive(Clone, Copy)]
pub struct Barrier<const TASKS: u32>(State);

// SAFETY: it keeps to its words, which it changes only for a task, and in order.
unsafe impl<const TASKS: u32> Shared for Barrier<TASKS> {
    const SIZE: Size = {
        assert!(TASKS >= 1, "a barrier is for at least one task");
        State::SIZE
    };

    fn at(place: Place) -> Self {
        Self(State::at(place))
    }

    fn init(place: Place) {
        State::at(place).init([0, 0]);
    }
}

impl<const TASKS: u32> Barrier<TASKS> {
    /// Waits until `TASKS` tasks are waiting. Gives true to the last of them.
    ///
    /// Cancelling it takes its arrival back, unless the last task has come already.
    pub fn wait<G: Group>(self, _: G) -> impl Task<Output = bool> {
        let mut arrival = Arrival::<G> { state: self.0, meeting: None, group: PhantomData };
        wait::retry::<G, _, _, _>(
            || Kind::Barrier,
            move || {
                let Arrival { state, meeting, .. } = &mut arrival;
                let Some(number) = meeting.or_else(|| Self::arrive::<G>(*state)) else { return Ok(true) };
                let ended = Differs::from(state.field(1), number);
                let has_ended = group::all(G::WARPS, ended.holds());
                *meeting = (!has_ended).then_some(number);
                if has_ended { Ok(false) } else { Err((ended, Never)) }
            },
        )
    }

    /// Gives the meeting to wait for, unless this task is its last.
    fn arrive<G: Group>(state: State) -> Option<u32> {
        let count = |[arrived, meetings]: &mut [u32; 2]| {
            let (meeting, is_last) = (*meetings, *arrived + 1 == TASKS);
            (*arrived, *meetings) =
                if is_last { (0, meeting.wrapping_add(1)) } else { (*arrived + 1, meeting) };
            (!is_last).then_some(meeting)
        };
        state.update::<G, _>(count).0
    }
}

struct Arrival<G: Group> {
    state: State,
    /// Set while the task waits.
    meeting: Option<u32>,
    group: PhantomData<G>,
}

impl<G: Group> Drop for Arrival<G> {
    fn drop(&mut self) {
        if let Some(meeting) = self.meeting {
            self.state.update::<G, _>(|[arrived, meetings]| {
                *arrived = arrived.saturating_sub((*meetings == meeting).into())
            });
        }
    }
}
