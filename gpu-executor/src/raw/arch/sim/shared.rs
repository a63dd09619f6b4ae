//! Loads and stores in shared memory.

use gpu_executor_sim::instructions::shared as sim;
pub use sim::*;

use super::{Lane, Lanes};

#[inline]
pub fn load_fours(addresses: &Lanes<u32>, offset: u32) -> Lanes<[u32; 4]> {
    Lanes::new(sim::load_fours(&addresses.0, offset))
}

/// There are no banks here.
#[inline]
pub fn quarter(_: Lane, turn: u32) -> u32 {
    turn
}

#[inline]
pub fn load_quarters([a, b, c, d]: &[Lanes<u32>; 4], offset: u32) -> [Lanes<[u32; 2]>; 4] {
    let load = |addresses: &Lanes<u32>| Lanes::new(sim::load_twos(&addresses.0, offset));
    [load(a), load(b), load(c), load(d)]
}

#[inline]
pub fn store_fours(addresses: &Lanes<u32>, words: &Lanes<[u32; 4]>) {
    sim::store_fours(&addresses.0, &words.0);
}

pub fn load_matrices(addresses: &Lanes<u32>, is_transposed: bool) -> Lanes<[u32; 4]> {
    Lanes::new(sim::load_matrices(&addresses.0, is_transposed))
}

pub fn store_matrices(addresses: Lanes<u32>, words: Lanes<[u32; 4]>, is_transposed: bool) {
    sim::store_matrices(addresses.0, words.0, is_transposed);
}
