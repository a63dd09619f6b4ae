//! Lists of messages in global memory, such as the layers of a model.

use core::marker::PhantomData;

use crate::raw::{Words, message};
use crate::{Group, Message};

/// A list that the host made, and that nobody changes.
pub struct List<T> {
    words: Words,
    kind: PhantomData<T>,
}

impl<T: Message + Copy> List<T> {
    /// Even a message of no words takes one, so that the length can be told.
    const STRIDE: u32 = if T::WORDS == 0 { 1 } else { T::WORDS };

    /// How many items it has.
    pub fn len(self) -> u32 {
        self.words.len() / Self::STRIDE
    }

    /// Whether it has none.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The item at `index`, if there is one.
    pub fn get(self, _: impl Group, index: u32) -> Option<T> {
        (index < self.len()).then(|| self.read(index))
    }

    fn read(self, index: u32) -> T {
        let item = self.words.slice(index * Self::STRIDE, Self::STRIDE);
        // SAFETY: the host encoded a `T` at each index, and keeps their memory as long as the list's.
        unsafe { message::read(|word| item.field(word)) }
    }
}

impl<T> Clone for List<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for List<T> {}

// SAFETY: the words are those of its one field.
unsafe impl<T: Message + Copy> Message for List<T> {
    type Wire = Self;
    const WORDS: u32 = Words::WORDS;
    const COPY: bool = true;
    const FINGERPRINT: u64 = message::fingerprint("List", &[T::FINGERPRINT]);

    fn encode(&self, put: &mut impl FnMut(u32)) {
        self.words.encode(put);
    }

    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
        // SAFETY: the caller's promise.
        Self { words: unsafe { Words::decode(next) }, kind: PhantomData }
    }

    unsafe fn arrive(&self, is_late: bool) {
        // SAFETY: the caller's promise.
        (0..self.len()).for_each(|index| unsafe { self.read(index).arrive(is_late) });
    }
}
