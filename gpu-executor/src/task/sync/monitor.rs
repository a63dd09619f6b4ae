//! A few words of shared memory that change together, and that tasks can wait on.
//!
//! A version word comes first. Its low bit is a lock, which is held for a few instructions and never across an
//! await. The rest counts the changes, so a task that could not act waits for that to differ and tries again.

use crate::Group;
use crate::raw::arch::{self, shared};
use crate::task::queue::Differs;
use crate::task::{Place, Size, group};

const LOCKED: u32 = 1;

#[derive(Clone, Copy)]
pub struct Monitor<const N: usize>(u32);

impl<const N: usize> Monitor<N> {
    pub const SIZE: Size = Size::words(4 + N as u32 * 4);

    pub fn at(place: Place) -> Self {
        Self(place.words)
    }

    pub fn init(self, fields: [u32; N]) {
        shared::store_once(self.0, 0);
        (0..N).for_each(|index| shared::store_once(self.field(index), fields[index]));
    }

    /// The address of a field.
    pub fn field(self, index: usize) -> u32 {
        self.0 + 4 + index as u32 * 4
    }

    /// The first address after the monitor.
    pub fn end(self) -> u32 {
        self.0 + Self::SIZE.words
    }

    /// Runs `f` under the lock, on every warp of the task. Gives its result, and the next change to wait for.
    #[inline]
    pub fn update<G: Group, T>(self, f: impl FnOnce(&mut [u32; N]) -> T) -> (T, Differs) {
        let mut version = group::decide(G::WARPS, || self.lock());
        let old: [u32; N] = core::array::from_fn(|index| arch::uniform(shared::load(self.field(index))));
        let mut new = old;
        let result = f(&mut new);
        let changed = (0..N).any(|index| new[index] != old[index]);
        version = version.wrapping_add(2 * u32::from(changed));
        group::lead(G::WARPS, || {
            for index in (0..N).filter(|&index| new[index] != old[index]) {
                shared::release_once(self.field(index), new[index]);
            }
            shared::release_once(self.0, version);
        });
        (result, Differs { word: self.0, bits: !LOCKED, value: version })
    }

    fn lock(self) -> u32 {
        loop {
            let version = shared::fetch_or_once(self.0, LOCKED);
            if version & LOCKED == 0 || arch::unwinding() {
                return version;
            }
            arch::idle(0);
        }
    }
}
