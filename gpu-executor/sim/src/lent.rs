//! The memory that a launch may use.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The memory that a launch has been given. It only grows, as a resident kernel is sent requests.
#[derive(Default)]
pub struct Lent(Mutex<BTreeMap<(u64, u64), bool>>);

#[derive(Clone, Default)]
pub(crate) struct Piece {
    pub bytes: Range<u64>,
    pub is_writable: bool,
}

impl Piece {
    #[inline]
    pub(crate) fn allows(&self, bytes: &Range<u64>, writes: bool) -> bool {
        (self.bytes.start <= bytes.start) & (bytes.end <= self.bytes.end) & (self.is_writable | !writes)
    }
}

impl Lent {
    /// # Safety
    ///
    /// The bytes must stay allocated until the launch ends.
    pub unsafe fn add(&self, bytes: Range<u64>, is_writable: bool) {
        *self.pieces().entry((bytes.start, bytes.end)).or_default() |= is_writable;
    }

    /// Pieces can overlap, where another library's memory has been borrowed twice.
    pub(crate) fn find(&self, bytes: &Range<u64>, writes: bool) -> Option<Piece> {
        let pieces = self.pieces();
        let earlier = pieces.range(..=(bytes.start, u64::MAX)).rev();
        let mut earlier =
            earlier.map(|(&(start, end), &is_writable)| Piece { bytes: start..end, is_writable });
        earlier.find(|piece| piece.allows(bytes, writes))
    }

    fn pieces(&self) -> MutexGuard<'_, BTreeMap<(u64, u64), bool>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The pieces that were used last, so that most accesses take no lock.
#[derive(Default)]
pub(crate) struct Bounds(pub [Piece; 4]);
