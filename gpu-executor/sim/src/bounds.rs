//! Keeps a kernel to the memory that its launch was given.
//!
//! On the GPU a handle has nowhere to hide between launches. Here a kernel is ordinary code, and can put one in a static.

use std::ops::Range;
use std::sync::Arc;

use crate::lent::Piece;
use crate::machine::{self, Machine};

/// Panics unless the running kernel may read these bytes, or write them.
#[inline]
pub fn check(address: u64, len: u64, writes: bool) {
    let bytes = address..address.saturating_add(len);
    let is_allowed = |machine: &mut Machine| {
        machine.bounds.0.iter().any(|piece| piece.allows(&bytes, writes)) || look_up(machine, &bytes, writes)
    };
    assert!(
        len == 0 || machine::with(is_allowed),
        "the kernel {} memory that this launch was not given for that: was a handle kept from another launch?",
        if writes { "writes" } else { "reads" }
    );
}

/// In a handle, lives for as long as the references to its memory can.
#[derive(Default)]
pub struct Exposure(Option<Arc<()>>);

impl Exposure {
    /// Checks that this thread may have Rust references to these bytes, and notes that it has.
    pub fn begin(&mut self, address: u64, bytes: usize) {
        check(address, bytes as u64, true);
        let own = Arc::downgrade(self.0.get_or_insert_default());
        let earlier = machine::with(|machine| {
            let warp = machine.warp();
            let earlier = warp.exposed.entry((warp.thread, address)).or_default();
            if earlier.strong_count() == 0 {
                *earlier = own.clone();
            }
            earlier.clone()
        });
        assert!(
            earlier.ptr_eq(&own),
            "a thread has two handles to one output: was one kept from another thread?"
        );
    }
}

#[cold]
fn look_up(machine: &mut Machine, bytes: &Range<u64>, writes: bool) -> bool {
    // That of `BlockAtomics`.
    let shared = machine.block().shared.as_ptr_range();
    if (Piece { bytes: shared.start as u64..shared.end as u64, is_writable: true }).allows(bytes, writes) {
        return true;
    }
    let Some(piece) = machine.options.lent.find(bytes, writes) else { return false };
    machine.bounds.0.rotate_right(1);
    machine.bounds.0[0] = piece;
    true
}
