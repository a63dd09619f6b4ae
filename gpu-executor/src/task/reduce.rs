//! From a value in each lane to one for the task.

use crate::raw::arch::{self, LANES, Lanes, shared};
use crate::raw::{header, message};
use crate::{LaneValue, Message, unroll};

/// The most words that a warpgroup reduces.
pub const WORDS: usize = 8;

#[inline]
pub fn reduce<T: LaneValue + Message>(warps: u32, mut values: Lanes<T>, f: impl Fn(T, T) -> T) -> T {
    for step in 0..LANES.ilog2() {
        let others = arch::shuffle(values, arch::per_lane(|lane| lane.index() + (1 << step)));
        // Lane 0 depends only on lanes at multiples of the step. The rest must not overflow for nothing.
        values = arch::each_lane(|lane| match lane.index() % (2 << step) {
            0 => f(*values.at(lane), *others.at(lane)),
            _ => *values.at(lane),
        });
    }
    let own = arch::broadcast(values, 0);
    if warps == 1 {
        return own;
    }
    let [a, b, c, d] = of_each_warp(own);
    f(f(a, b), f(c, d))
}

/// Gives all four warps of a warpgroup the value of each, a word at a time.
#[inline]
pub fn of_each_warp<T: LaneValue + Message>(own: T) -> [T; 4] {
    assert!(T::WORDS <= WORDS as u32, "a warpgroup reduces values of up to 8 words");
    let (mut words, mut index) = ([[0; 4]; WORDS], 0);
    own.encode(&mut |word| {
        let warp = arch::warp();
        shared::store_once(header::warp_word(warp), word);
        arch::sync_warpgroup();
        words[index] =
            unroll(|other| arch::uniform(shared::load(header::warp_word(warp / 4 * 4 + other as u32))));
        // Nobody writes the next word until everybody has read these.
        arch::sync_warpgroup();
        index += 1;
    });
    // SAFETY: these are the words of that warp's value, which can be copied.
    unroll(|warp| unsafe { message::read(|index| words[index as usize][warp]) })
}
