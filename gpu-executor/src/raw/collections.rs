//! The collections of `heapless` as messages. Each takes the words of its length, and of its whole capacity.

use heapless::{Deque, String, Vec};

use super::message::{Message, Plain, fingerprint};

macro_rules! sequences {
    ($($name:ident $push:ident;)*) => {$(
        // SAFETY: it holds nothing but plain values.
        unsafe impl<T: Plain, const N: usize> Plain for $name<T, N> {}

        // SAFETY: the items are encoded and decoded in the same order, and the words after them are not decoded.
        unsafe impl<T: Plain, const N: usize> Message for $name<T, N> {
            type Wire = Self;
            const WORDS: u32 = 1 + N as u32 * T::WORDS;
            const COPY: bool = T::COPY;
            const FINGERPRINT: u64 = fingerprint(stringify!($name), &[T::FINGERPRINT, N as u64]);

            fn encode(&self, put: &mut impl FnMut(u32)) {
                put(self.len() as u32);
                self.iter().for_each(|item| item.encode(put));
                (0..(N - self.len()) as u32 * T::WORDS).for_each(|_| put(0));
            }

            unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
                let (len, mut all) = (next(), Self::new());
                // SAFETY: the caller's promise.
                (0..len).for_each(|_| _ = all.$push(unsafe { T::decode(next) }));
                (0..(N as u32 - len) * T::WORDS).for_each(|_| _ = next());
                all
            }
        }
    )*};
}

sequences! { Vec push; Deque push_back; }

// SAFETY: it is text.
unsafe impl<const N: usize> Plain for String<N> {}

// SAFETY: its bytes are encoded and decoded in the same order, four to a word.
unsafe impl<const N: usize> Message for String<N> {
    type Wire = Self;
    const WORDS: u32 = 1 + N.div_ceil(4) as u32;
    const COPY: bool = true;
    const FINGERPRINT: u64 = fingerprint("String", &[N as u64]);

    fn encode(&self, put: &mut impl FnMut(u32)) {
        put(self.len() as u32);
        let byte = |at: usize| self.as_bytes().get(at).map_or(0, |byte| *byte);
        (0..N.div_ceil(4))
            .for_each(|word| put(u32::from_le_bytes([0, 1, 2, 3].map(|at| byte(word * 4 + at)))));
    }

    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
        let (len, mut bytes) = (next(), Vec::<u8, N>::new());
        for _ in 0..N.div_ceil(4) {
            _ = next().to_le_bytes().map(|byte| bytes.push(byte));
        }
        bytes.truncate(len as usize);
        // SAFETY: they are those of a string.
        unsafe { Self::from_utf8_unchecked(bytes) }
    }
}
