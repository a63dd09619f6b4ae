//! A bounds-checked run of 32-bit words in global memory: flags, rings and lists.

use super::arch::{Among, Update, Word, atomic, first_lane, global, sync_warp, uniform};
use crate::{Message, Scalar};

/// Words that the host keeps allocated for as long as the kernel runs.
#[derive(Clone, Copy, Message)]
#[message(whole)]
pub struct Words {
    address: u64,
    len: u32,
}

impl Words {
    /// So many from an address on.
    ///
    /// # Safety
    ///
    /// `len` aligned words at `address` must stay allocated until the kernel ends.
    pub const unsafe fn new(address: u64, len: u32) -> Self {
        Self { address, len }
    }

    /// How many there are.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(self) -> u32 {
        self.len
    }

    /// Some of them.
    ///
    /// # Panics
    ///
    /// Unless all are inside.
    pub fn slice(self, start: u32, len: u32) -> Self {
        assert!(start <= self.len && len <= self.len - start, "index out of bounds");
        Self { address: self.offset(start), len }
    }

    /// A word that does not change.
    pub(crate) fn field(self, index: u32) -> u32 {
        // SAFETY: `slice` checks the bounds.
        unsafe { global::load_if(true, self.slice(index, 1).address) }
    }

    /// A word that another block or the host changes, or 0 past the end. It orders nothing.
    pub(crate) fn peek(self, index: u32) -> u32 {
        // SAFETY: the load happens only within bounds.
        unsafe { global::load_relaxed_if(index < self.len, self.offset(index)) }
    }

    /// Reads a word, and makes visible what was written before it was released.
    pub(crate) fn acquire(self, index: u32) -> u32 {
        // SAFETY: the load happens only within bounds.
        unsafe { global::load_acquire_if(index < self.len, self.offset(index)) }
    }

    /// The same for the two words from an even `index` on. Called by a lane.
    pub(crate) fn acquire_pair(self, index: u32) -> u64 {
        // SAFETY: the load happens only within bounds, and rings are aligned.
        unsafe { global::load_pair_acquire_if(index | 1 < self.len, self.offset(index & !1)) }
    }

    /// Writes an element of these words seen as a run of `T`, if it is inside. Called by a lane.
    pub(crate) fn store_scalar_if<T: Scalar>(self, condition: bool, index: u32, value: T) {
        let (size, start) = (size_of::<T>(), u64::from(index) * size_of::<T>() as u64);
        let inside = start + size as u64 <= u64::from(self.len) * 4;
        // SAFETY: the store happens only within bounds, and payloads are aligned.
        unsafe {
            global::store_bits_if(condition & inside, self.address.wrapping_add(start), size, value.to_raw())
        }
    }

    /// Writes a word. Past the end it writes nothing.
    pub(crate) fn store(self, index: u32, value: u32) {
        self.store_if(true, index, value);
    }

    /// Called by a lane.
    pub(crate) fn store_if(self, condition: bool, index: u32, value: u32) {
        // SAFETY: the store happens only within bounds.
        unsafe { global::store_if(condition & (index < self.len), self.offset(index), value) }
    }

    /// Writes a word that the host is watching. It orders nothing. Called by a lane.
    pub(crate) fn post_if(self, condition: bool, index: u32, value: u32) {
        // SAFETY: the store happens only within bounds.
        unsafe { global::store_relaxed_if(condition & (index < self.len), self.offset(index), value) }
    }

    /// The same for the two words from an even `index` on, which arrive together.
    pub(crate) fn post_pair_if(self, condition: bool, index: u32, value: u64) {
        // SAFETY: the store happens only within bounds, and rings are aligned.
        unsafe {
            global::store_pair_relaxed_if(condition & (index | 1 < self.len), self.offset(index & !1), value)
        }
    }

    /// Writes a word after all that this lane has written or seen, for other blocks or the host to acquire.
    pub(crate) fn release_if(self, condition: bool, index: u32, value: u32) {
        // SAFETY: the store happens only within bounds.
        unsafe { global::release_if(condition & (index < self.len), self.offset(index), value) }
    }

    /// The same, once for the warp and after all that its lanes have done.
    pub(crate) fn release(self, index: u32, value: u32) {
        sync_warp();
        self.release_if(first_lane(), index, value);
    }

    /// Changes a word for the whole GPU if `condition`, and gives what it was. It orders nothing.
    pub(crate) fn update_if(self, condition: bool, index: u32, update: Update, value: u32) -> u32 {
        let inside = condition & (index < self.len);
        // SAFETY: the update happens only within bounds.
        unsafe {
            atomic::update_if(inside, Among::Device, Word::U32, update, self.offset(index), value.into())
                as u32
        }
    }

    /// Adds to a word if `condition`, after all that this warp has written or seen. It does not wait for the sum.
    pub(crate) fn add_release_if(self, condition: bool, index: u32, value: u32) {
        global::fence();
        // SAFETY: as above.
        unsafe { atomic::add_if(condition & (index < self.len), self.offset(index), value) };
    }

    /// [`update_if`](Self::update_if) once for the warp.
    pub(crate) fn update(self, index: u32, update: Update, value: u32) -> u32 {
        uniform(self.update_if(first_lane(), index, update, value))
    }

    /// The same, after all that this warp has written or seen, for other blocks to acquire.
    pub(crate) fn update_release(self, index: u32, update: Update, value: u32) -> u32 {
        sync_warp();
        global::fence();
        self.update(index, update, value)
    }

    /// The address of a word, whether or not that is inside.
    pub fn offset(self, index: u32) -> u64 {
        self.address.wrapping_add(u64::from(index) * 4)
    }
}
