//! A lane's run of 8 neighbours, from global memory and back.
//!
//! A **unit** is what one instruction moves. Where rows are aligned and end with a whole run, a run is one unit, or two.

use core::hint::select_unpredictable;

use super::layout::{Extent, Pair, RUN};
use crate::raw::RawMatrix;
use crate::raw::arch::{self, LANES, Lanes, global};
use crate::{Element, unroll};

/// A run as it lies in memory, in the first of these.
pub type Words = [u32; RUN as usize];

#[inline]
fn unit_bytes<T: Element>() -> u32 {
    (RUN * T::BYTES).min(16)
}

#[inline]
pub fn goes_by_runs<T: Element>(part: RawMatrix) -> bool {
    let stride = if part.rows > 1 { part.stride.wrapping_mul(T::BYTES) } else { 0 };
    (part.address as u32 | stride).is_multiple_of(unit_bytes::<T>()) & part.columns.is_multiple_of(RUN)
}

/// One element of a run, in the low bits.
#[inline]
pub fn bits<T: Element>(word: impl Fn(usize) -> u32, element: usize) -> u32 {
    word(element * size_of::<T>() / 4) >> (element * size_of::<T>() % 4 * 8)
}

/// # Safety
///
/// For this and those below, the elements of `part` must be the task's to read, or to write. For `load` and `store` it [`goes_by_runs`].
#[inline]
pub unsafe fn load<T: Element>(part: RawMatrix, at: Pair) -> Words {
    let (inside, address) = locate::<T>(part, at);
    // SAFETY: only an aligned run inside is read.
    unsafe {
        if T::BYTES == 1 {
            let both = global::load_bits_if(inside, address, 8);
            return [both as u32, (both >> 32) as u32, 0, 0, 0, 0, 0, 0];
        }
        let [a, b, c, d] = global::load_four_if(inside, address);
        let [e, f, g, h] =
            if T::BYTES == 4 { global::load_four_if(inside, address.wrapping_add(16)) } else { [0; 4] };
        [a, b, c, d, e, f, g, h]
    }
}

#[inline]
pub unsafe fn load_each<T: Element>(part: RawMatrix, at: Pair) -> Words {
    let mut words = [0; 8];
    unroll::<_, 8>(|element| {
        let (inside, address) = locate::<T>(part, at.right(element));
        // SAFETY: only an element inside is read.
        let bits = unsafe { global::load_bits_if(inside, address, size_of::<T>()) } as u32;
        words[element * size_of::<T>() / 4] |= bits << (element * size_of::<T>() % 4 * 8);
    });
    words
}

#[inline]
pub unsafe fn store<T: Element>(is_own: bool, part: RawMatrix, at: Pair, run: Words) {
    let (inside, address) = locate::<T>(part, at);
    // SAFETY: only an aligned run inside is written.
    unsafe { store_units::<T>([is_own & inside; 2], address, run) };
}

/// Each lane moves its run back to the unit that it starts in, and fills that with the end of the run before. Only what is left
/// at the ends goes element by element: for all of them, L2 would take eight times as many writes.
///
/// `places` say whether a lane writes, and where. `abreast` lanes have runs that follow each other.
#[inline]
pub unsafe fn store_shifted<T: Element>(
    part: RawMatrix,
    places: Lanes<(bool, Pair)>,
    abreast: u32,
    runs: Lanes<Words>,
) {
    let (unit, words) = (unit_bytes::<T>() / T::BYTES, 2 * size_of::<T>());
    let ends = arch::per_lane(|lane| unroll::<_, 4>(|word| runs.at(lane)[(words + word).saturating_sub(4)]));
    let before = arch::shuffle(ends, arch::per_lane(|lane| (lane.index() + LANES - 1) % LANES));
    arch::per_lane(|lane| {
        let ((is_own, at), run) = (*places.at(lane), *runs.at(lane));
        // All counts are of elements.
        let rest = if is_own & (at.row < part.rows) { part.columns.saturating_sub(at.column) } else { 0 };
        let address = locate::<T>(part, at).1;
        let (shift, place) = (address as u32 / T::BYTES % unit, lane.index() % abreast);
        let (starts_whole, units) = ((place > 0) | (shift == 0), (rest + shift) / unit);

        let mut all: [u32; 12] = unroll(|word| if word < 4 { before.at(lane)[word] } else { run[word - 4] });
        for by in [2, 1] {
            let moves = (shift * T::BYTES) & (by as u32 * 4) != 0;
            all = unroll(|word| select_unpredictable(moves, all[word.saturating_sub(by)], all[word]));
        }
        let moved = unroll(|word| {
            let both = u64::from(all[word + 4]) << 32 | u64::from(all[word + 3]);
            (both << (shift * T::BYTES % 4 * 8) >> 32) as u32
        });

        let first = |count: u32| (1u32 << count.min(RUN)) - 1;
        let covered = (units.min(RUN / unit + u32::from(place + 1 < abreast)) * unit).saturating_sub(shift);
        let left = first(rest) & (first(if starts_whole { 0 } else { unit - shift }) | !first(covered));
        // SAFETY: only aligned units that are all inside are written, and elements inside.
        unsafe {
            store_units::<T>(
                [starts_whole & (units > 0), units > 1],
                address.wrapping_sub((shift * T::BYTES).into()),
                moved,
            );
            unroll::<_, 8>(|element| {
                let (address, bits) = (
                    address.wrapping_add((element * size_of::<T>()) as u64),
                    bits::<T>(|word| run[word], element),
                );
                global::store_bits_if(left >> element & 1 != 0, address, size_of::<T>(), bits.into());
            });
        }
    });
}

/// Only a run of 32-bit values has a second.
#[inline]
unsafe fn store_units<T: Element>([first, second]: [bool; 2], address: u64, [a, b, c, d, e, f, g, h]: Words) {
    // SAFETY: the caller's promise.
    unsafe {
        match T::BYTES {
            1 => global::store_bits_if(first, address, 8, u64::from(b) << 32 | u64::from(a)),
            _ => global::store_four_if(first, address, [a, b, c, d]),
        }
        if T::BYTES == 4 {
            global::store_four_if(second, address.wrapping_add(16), [e, f, g, h]);
        }
    }
}

/// Whether an element is inside, and its address: a fixed distance from the lane's first in that row.
#[inline]
pub fn locate<T: Element>(part: RawMatrix, at: Pair) -> (bool, u64) {
    let first = part.locate::<T>(at.row, at.start).1;
    ((part.rows, part.columns).has(at), first.wrapping_add((at.offset * T::BYTES).into()))
}
