//! Values that any lane of a warpgroup can read from any other.

use core::marker::PhantomData;

use crate::raw::arch::{self, Lanes, shared};
use crate::task::{Owned, Place, Scratch, Size};
use crate::{Group, Warpgroup};

/// Room for `N` values from each lane of a warpgroup. Declare it as `Share<Board<N>>`.
///
/// It is how the four warps combine what each has found. Within a warp, [`Lanes::butterfly`] is quicker,
/// and [`Group::reduce`] gives the task one value.
pub struct Board<const N: usize> {
    address: u32,
    stays: PhantomData<Warpgroup>,
}

/// What is on a [`Board`]. A lane's closure can capture it.
#[derive(Clone, Copy)]
pub struct Posted<'a, const N: usize> {
    address: u32,
    board: PhantomData<&'a ()>,
}

// SAFETY: only a role can get at it, by taking its share.
unsafe impl<const N: usize> Owned for Board<N> {
    type Group = Warpgroup;
}

// SAFETY: it keeps to its bytes, and a barrier orders its warps' accesses there.
unsafe impl<const N: usize> Scratch for Board<N> {
    const SIZE: Size = {
        assert!(N > 0, "a board holds at least one value from each lane");
        Size::words(Warpgroup::LANES * N as u32 * 4)
    };

    fn at(place: Place) -> Self {
        Self { address: place.words, stays: PhantomData }
    }
}

impl<const N: usize> Board<N> {
    /// Puts up each lane's values, in place of the earlier ones.
    pub fn post(&mut self, values: Lanes<[f32; N]>) -> Posted<'_, N> {
        let posted = Posted { address: self.address, board: PhantomData };
        // Other warps may still be reading those.
        arch::sync_warpgroup();
        arch::per_lane(|lane| {
            let own = lane.in_warpgroup();
            (0..N).for_each(|index| {
                shared::store(posted.place(own, index as u32), values.at(lane)[index].to_bits())
            });
        });
        arch::sync_warpgroup();
        posted
    }
}

impl<const N: usize> Posted<'_, N> {
    /// One value of one lane. They are counted modulo `N` and 128.
    #[inline]
    pub fn get(self, lane: u32, index: u32) -> f32 {
        f32::from_bits(shared::load(self.place(lane, index)))
    }

    #[inline]
    fn place(self, lane: u32, index: u32) -> u32 {
        self.address + (lane % Warpgroup::LANES * N as u32 + index % N as u32) * 4
    }
}
