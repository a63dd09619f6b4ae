//! Loads, stores and atomics in shared memory.
//!
//! # Safety
//!
//! A write must be ordered with every other access to its bytes, unless both are atomic. What was never written must not be read.

use crate::raw::arch::{Lane, Lanes, shared};

/// Which quarter of a line of 128 bytes a lane reads at each `turn` of [`load_quarters`], so that no banks conflict.
#[inline]
pub fn quarter(lane: Lane, turn: u32) -> u32 {
    shared::quarter(lane, turn)
}

instructions! {
    /// The generic address of an offset, for [`atomic`](super::atomic). It differs by block, so safe code must not learn it.
    fn generic(offset: u32) -> u64 = shared::generic;
    /// `ld.shared.b32`. Called by a lane.
    fn load(offset: u32) -> u32 = shared::load;
    /// `ld.shared.u16`. Called by a lane.
    fn load_half(offset: u32) -> u32 = shared::load_half;
    /// `ld.shared.v2.b32`. Called by a lane.
    fn load_two(offset: u32) -> [u32; 2] = shared::load_two;
    /// `ld.shared.v4.b32`. Called by a lane.
    fn load_four(offset: u32) -> [u32; 4] = shared::load_four;
    /// The same at each lane's offset and so many bytes `after` it, which the simulator is quicker at.
    fn load_fours(offsets: &Lanes<u32>, after: u32) -> Lanes<[u32; 4]> = shared::load_fours;
    /// Loads two words so many bytes `after` each turn's offset, and gives them in the order of their [`quarter`]s.
    fn load_quarters(turns: &[Lanes<u32>; 4], after: u32) -> [Lanes<[u32; 2]>; 4] = shared::load_quarters;
    /// `ldmatrix.x4`: loads four matrices of 8 x 8 halves, or their transposes. Lane `l` gives the offset of row `l % 8` of
    /// matrix `l / 8`, and gets word `l % 4` of row `l / 4` of each.
    #[doc(alias = "ldmatrix")]
    fn load_matrices(offsets: &Lanes<u32>, is_transposed: bool) -> Lanes<[u32; 4]> = shared::load_matrices;
    /// `st.shared.b32`. Called by a lane.
    fn store(offset: u32, word: u32) = shared::store;
    /// `st.shared.v2.b32`. Called by a lane.
    fn store_two(offset: u32, words: [u32; 2]) = shared::store_two;
    /// `st.shared.v4.b32`. Called by a lane.
    fn store_four(offset: u32, words: [u32; 4]) = shared::store_four;
    /// The same in each lane, which the simulator is quicker at.
    fn store_fours(offsets: &Lanes<u32>, words: &Lanes<[u32; 4]>) = shared::store_fours;
    /// `stmatrix.x4`: the opposite of [`load_matrices`].
    #[doc(alias = "stmatrix")]
    fn store_matrices(offsets: Lanes<u32>, words: Lanes<[u32; 4]>, is_transposed: bool) = shared::store_matrices;
    /// `ld.acquire.cta`. Called by a lane.
    fn load_acquire(offset: u32) -> u32 = shared::load_acquire;
    /// `st.release.cta`, once for the warp and after all that its lanes have done.
    fn store_release(offset: u32, word: u32) = shared::release_once;
    /// `red.release.cta.add`, likewise.
    fn add_release(offset: u32, value: u32) = shared::add_once;
    /// `red.release.cta.or`, likewise.
    fn or_release(offset: u32, bits: u32) = shared::or_once;
    /// `atom.acq_rel.cta.add`, likewise. It gives what the word was.
    fn fetch_add(offset: u32, value: u32) -> u32 = shared::fetch_add_once;
    /// `atom.acq_rel.cta.cas`, likewise.
    fn compare_swap(offset: u32, expected: u32, new: u32) -> u32 = shared::compare_swap_once;
}
