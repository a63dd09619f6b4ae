//! One row of numbers in a stage, such as a bias.

use core::marker::PhantomData;

use crate::pipe::Filling;
use crate::raw::arch::{self, LANES, copy, shared};
use crate::task::{Place, Size};
use crate::{Contents, Run, Source, Warp};

/// `N` values in a stage, where `N` is a multiple of 16. Read as a [`Fragment`](crate::Fragment), they fill each row.
pub struct Row<const N: u32> {
    address: u32,
    stays: PhantomData<*const ()>,
}

impl<const N: u32> Row<N> {
    /// The offset of its first value in shared memory, for code on [`raw`](crate::raw).
    pub fn address(&self) -> u32 {
        self.address
    }

    /// The values at an even `column` and the next. Called by a lane.
    #[inline]
    pub(crate) fn two(&self, column: u32) -> [f32; 2] {
        shared::load_two(self.address + column * 4).map(f32::from_bits)
    }
}

// SAFETY: it only reads its own bytes, and only while it is borrowed.
unsafe impl<const N: u32> Contents for Row<N> {
    const SIZE: Size = {
        assert!(N > 0 && N.is_multiple_of(16), "a row's length must be a multiple of 16");
        Size::words(N * 4)
    };
    const COPY: bool = true;

    fn at(place: Place) -> Self {
        Self { address: place.words, stays: PhantomData }
    }
}

// SAFETY: it writes all that will be read, and tells `filling` of its copies.
unsafe impl<const N: u32> Source<Row<N>, Warp> for Run<f32, N> {
    fn fill_stage(self, row: &Row<N>, filling: &mut Filling) {
        let (raw, first) = (self.slice.raw, self.first);
        let (inside, start) = (raw.len().saturating_sub(first), raw.locate::<f32>(first).1);
        if !start.is_multiple_of(16) {
            for turn in 0..N.div_ceil(LANES) {
                arch::per_lane(|lane| {
                    let column = (turn * LANES + lane.index()).min(N - 1);
                    shared::store(row.address + column * 4, self.get(column).to_bits());
                });
            }
            return;
        }
        for turn in 0..N.div_ceil(4 * LANES) {
            arch::each_lane(|lane| {
                let column = (turn * LANES + lane.index()) * 4;
                let bytes = inside.saturating_sub(column).min(4) * 4;
                if column < N {
                    // SAFETY: the address is aligned, and only elements inside the slice are read.
                    unsafe {
                        copy::load_unit(row.address + column * 4, start + u64::from(column * 4), Some(bytes))
                    };
                }
            });
        }
        filling.expect_cp_async(N * 4);
    }
}
