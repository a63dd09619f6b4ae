//! Pipes that span the two blocks of a cluster.
//!
//! Each block has the whole ring, and every arrival goes to the barriers of both. So a stage is full when both senders
//! have filled it, and free when the receivers of both have let it go. A sender tells each barrier of the bytes that
//! it sends there itself, so the counts are right whatever its partner does. An end that is dropped tells both too.

use core::ops::Deref;

use super::{Contents, Filling, Source};
use crate::task::{Place, Size};

/// A cluster, with multicast: a stage of `S` that blocks 0 and 1, 2 and 3 and so on go through in step.
///
/// Where both need the same tile, mark it as [`shared_if`](crate::GlobalTile::shared_if): each then loads half of it
/// for both, which spares L2 and so saves power.
///
/// A kernel with such a pipe is launched on an even number of blocks, and cannot be resident. It panics at its end
/// unless both senders have filled the same number of stages, and shared the same tiles. On the portable path each block has its pipe to itself.
///
/// Unless `PAIRED`, it is just an `S`. That is for a generic kernel with instances of both kinds.
#[doc(alias("cluster", "multicast"))]
pub struct Paired<S, const PAIRED: bool = true> {
    contents: S,
}

impl<S, const PAIRED: bool> Deref for Paired<S, PAIRED> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.contents
    }
}

// SAFETY: each part keeps to its own place.
unsafe impl<S: Contents, const PAIRED: bool> Contents for Paired<S, PAIRED> {
    const SIZE: Size = S::SIZE;
    const COPY: bool = S::COPY;
    const PAIRED: bool = PAIRED || S::PAIRED;
    const UNFENCED: bool = S::UNFENCED;
    const DROPS: bool = S::DROPS;

    fn at(place: Place) -> Self {
        Self { contents: S::at(place) }
    }

    unsafe fn discard(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.contents.discard() }
    }
}

// SAFETY: each source fills its own part.
unsafe impl<S, G, F: Source<S, G>, const PAIRED: bool> Source<Paired<S, PAIRED>, G> for F {
    fn fill_stage(self, paired: &Paired<S, PAIRED>, filling: &mut Filling) {
        Source::<S, G>::fill_stage(self, &paired.contents, filling);
    }
}
