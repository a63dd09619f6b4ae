//! The end of a pipe that reads stages.

use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::Deref;
use core::pin::{Pin, pin};
use core::task::{Context, Poll};

use futures_core::Stream;

use super::Contents;
use super::ring::End;
use crate::raw::arch::{copy, mbarrier, pair};
use crate::raw::probe::{self, Kind};
use crate::task::{Owned, wait};
use crate::{Group, Task};

/// An end of a [`Pipe`](super::Pipe) that reads stages. Dropping it closes the pipe to the sender.
///
/// It is a [`Stream`] of stages too.
pub struct Receiver<S: Contents, G: Group> {
    end: End,
    kinds: PhantomData<(S, G)>,
}

impl<S: Contents, G: Group> Receiver<S, G> {
    pub(super) fn new(end: End) -> Self {
        Self { end, kinds: PhantomData }
    }

    /// Waits for the next stage. Gives `None` once the sender is gone and every stage has been received.
    ///
    /// Cancelling it loses nothing: the next call gets the same stage.
    pub fn recv(&mut self) -> impl Task<Output = Option<Stage<S>>> {
        self.recv_then(|stage| stage)
    }

    pub(crate) fn stages(&self) -> u32 {
        self.end.ring.stages()
    }

    pub(super) fn recv_then<T>(&mut self, then: impl FnOnce(Stage<S>) -> T) -> impl Task<Output = Option<T>> {
        wait::either::<G, _, _, _, _>(
            || Kind::Stage,
            (self.end, self.end.position()),
            |(end, at)| end.ring.filled(at),
            |(end, at), full| {
                full.then(|| {
                    end.advance(at);
                    if S::UNFENCED {
                        copy::fence_shared();
                    }
                    probe::pass(Kind::Received, end.ring.full(at), 0);
                    then(Stage {
                        contents: end.ring.contents(at),
                        empty: end.ring.empty(at),
                        stays: PhantomData,
                    })
                })
            },
        )
    }
}

impl<S: Contents, G: Group> Unpin for Receiver<S, G> {}

impl<S: Contents, G: Group> Stream for Receiver<S, G> {
    type Item = Stage<S>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Stage<S>>> {
        pin!(self.recv()).poll(context)
    }
}

// SAFETY: it does nothing until a role has taken its share.
unsafe impl<S: Contents, G: Group> Owned for Receiver<S, G> {
    type Group = G;

    unsafe fn open(&mut self, _: Self::Group) {
        self.end.open(G::WARPS);
    }
}

impl<S: Contents, G: Group> Drop for Receiver<S, G> {
    fn drop(&mut self) {
        self.end.ring.drop_receiver(self.end.close(), S::PAIRED);
    }
}

/// A filled stage. Dropping it drops its values, and hands it back to the sender; one that is forgotten is never refilled.
pub struct Stage<S: Contents> {
    contents: S,
    empty: u32,
    stays: PhantomData<*const ()>,
}

impl<S: Contents> Deref for Stage<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.contents
    }
}

impl<S: Contents> Stage<S> {
    /// Hands it back, once its values have been taken.
    pub(super) fn vacate(self) {
        ManuallyDrop::new(self).release();
    }

    /// With other contents in the same memory.
    pub(super) fn holding<T: Contents>(self, contents: T) -> Stage<T> {
        Stage { contents, empty: ManuallyDrop::new(self).empty, stays: PhantomData }
    }

    fn release(&self) {
        probe::hold(Kind::Released, self.empty, 0);
        mbarrier::arrive(self.empty);
        if S::PAIRED {
            pair::arrive(self.empty);
        }
    }
}

impl<S: Contents> Drop for Stage<S> {
    fn drop(&mut self) {
        // SAFETY: a stage whose values are taken is vacated instead. Those with destructors have one receiver.
        unsafe { self.contents.discard() };
        self.release();
    }
}
