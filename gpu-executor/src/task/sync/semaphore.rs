//! A count of permits, handed out in the order in which tasks asked.
//!
//! A task that must wait draws a ticket. One that is cancelled marks its ticket as gone, and the line moves past
//! all tickets at its front that are.

use core::marker::PhantomData;

use super::monitor::Monitor;
use crate::raw::probe::{self, Kind};
use crate::task::queue::Never;
use crate::task::{Place, Size, wait};
use crate::{Group, Shared, Task};

/// The permits, the next ticket, the ticket at the front, and two words of a mask of the gone ones from there on.
type State = Monitor<5>;

/// A count of permits, which starts at `PERMITS`.
///
/// Up to 64 waiting tasks are served first come, first served. More wait for a place in that line.
#[derive(Clone, Copy)]
pub struct Semaphore<const PERMITS: u32>(State);

// SAFETY: it keeps to its words, which it changes only for a task, and in order.
unsafe impl<const PERMITS: u32> Shared for Semaphore<PERMITS> {
    const SIZE: Size = State::SIZE;

    fn at(place: Place) -> Self {
        Self(State::at(place))
    }

    fn init(place: Place) {
        State::at(place).init([PERMITS, 0, 0, 0, 0]);
    }
}

impl<const PERMITS: u32> Semaphore<PERMITS> {
    /// Waits for `count` permits. Cancelling it takes none, and gives up its place in line.
    pub fn acquire<G: Group>(self, _: G, count: u32) -> impl Task<Output = Permit<G>> {
        let mut place = PlaceInLine::<G> { state: self.0, ticket: None, group: PhantomData };
        wait::retry::<G, _, _, _>(
            || Kind::Permit,
            move || {
                let PlaceInLine { state, ticket, .. } = &mut place;
                let (taken, change) = state.update::<G, _>(|state| take(state, count, ticket, true));
                if taken { Ok(Permit::new(*state, count)) } else { Err((change, Never)) }
            },
        )
    }

    /// Takes `count` permits if they are there, and nobody is waiting.
    pub fn try_acquire<G: Group>(self, _: G, count: u32) -> Option<Permit<G>> {
        let (taken, _) = self.0.update::<G, _>(|state| take(state, count, &mut None, false));
        taken.then(|| Permit::new(self.0, count))
    }

    /// Adds permits.
    pub fn add_permits<G: Group>(self, _: G, count: u32) {
        drop(Permit::<G> { state: self.0, count, group: PhantomData });
    }
}

fn take(state: &mut [u32; 5], count: u32, ticket: &mut Option<u32>, queues: bool) -> bool {
    let [permits, next, front, ..] = state;
    if ticket.unwrap_or(*next) == *front && *permits >= count {
        *permits -= count;
        leave(state, ticket.take());
        return true;
    }
    if queues && ticket.is_none() && next.wrapping_sub(*front) < u64::BITS {
        *ticket = Some(*next);
        *next = next.wrapping_add(1);
    }
    false
}

fn leave([_, _, front, low, high]: &mut [u32; 5], ticket: Option<u32>) {
    let own = ticket.map_or(0, |ticket| 1u64.unbounded_shl(ticket.wrapping_sub(*front)));
    let gone = u64::from(*high) << 32 | u64::from(*low) | own;
    let rest = gone.unbounded_shr(gone.trailing_ones());
    (*front, *low, *high) = (front.wrapping_add(gone.trailing_ones()), rest as u32, (rest >> 32) as u32);
}

struct PlaceInLine<G: Group> {
    state: State,
    ticket: Option<u32>,
    group: PhantomData<G>,
}

impl<G: Group> Drop for PlaceInLine<G> {
    fn drop(&mut self) {
        if self.ticket.is_some() {
            self.state.update::<G, _>(|state| leave(state, self.ticket));
        }
    }
}

/// Permits of a [`Semaphore`], which go back when this is dropped.
#[must_use = "the permits go back at once"]
pub struct Permit<G: Group> {
    state: State,
    count: u32,
    group: PhantomData<G>,
}

impl<G: Group> Permit<G> {
    fn new(state: State, count: u32) -> Self {
        probe::hold(Kind::Acquired, state.field(0), count);
        Self { state, count, group: PhantomData }
    }

    /// Uses the permits up.
    pub fn forget(self) {
        probe::hold(Kind::Drew, self.state.field(0), 0);
        core::mem::forget(self);
    }
}

impl<G: Group> Drop for Permit<G> {
    fn drop(&mut self) {
        probe::hold(Kind::Gave, self.state.field(0), 0);
        self.state.update::<G, _>(|[permits, ..]| *permits = permits.saturating_add(self.count));
    }
}
