//! What a request can be answered with.

use core::marker::PhantomData;

#[cfg(not(target_arch = "nvptx64"))]
use crate::raw::form::Form;
use crate::raw::message;
use crate::{Message, Plain, Scalar};

/// An answer that is a run of numbers, written by lanes. The host gets a `Vec<T>`.
///
/// It travels through the ring, so it can be as long as the host's `Serving::payload_bytes`.
pub struct Payload<T>(PhantomData<T>);

/// A [`Plain`] value or a [`Payload`].
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be an answer: derive `Plain`, or use `Payload`")]
pub trait Answer: Sealed + 'static {
    /// What the host gets.
    #[cfg(not(target_arch = "nvptx64"))]
    type Received: Send + 'static;
    #[doc(hidden)]
    const WORDS: u32;
    #[doc(hidden)]
    const PAYLOAD: bool;
    #[doc(hidden)]
    const FINGERPRINT: u64;

    /// # Safety
    ///
    /// `words` must be an answer of this type, and then its payload.
    #[cfg(not(target_arch = "nvptx64"))]
    #[doc(hidden)]
    unsafe fn receive(words: &[u32]) -> Self::Received;

    #[cfg(not(target_arch = "nvptx64"))]
    #[doc(hidden)]
    fn outline(form: &mut Form);

    /// The words of a plain value, or the numbers of a payload.
    #[cfg(not(target_arch = "nvptx64"))]
    #[doc(hidden)]
    fn to_bytes(received: Self::Received) -> std::vec::Vec<u8>;
}

pub trait Sealed {}

impl<A: Plain> Sealed for A {}

impl<A: Plain> Answer for A {
    #[cfg(not(target_arch = "nvptx64"))]
    type Received = A;
    const WORDS: u32 = <A as Message>::WORDS;
    const PAYLOAD: bool = false;
    const FINGERPRINT: u64 = <A as Message>::FINGERPRINT;

    #[cfg(not(target_arch = "nvptx64"))]
    unsafe fn receive(words: &[u32]) -> A {
        // SAFETY: the caller's promise, and a plain value names no memory.
        unsafe { message::read(|index| words[index as usize]) }
    }

    #[cfg(not(target_arch = "nvptx64"))]
    fn outline(form: &mut Form) {
        <A as Message>::outline(form);
    }

    #[cfg(not(target_arch = "nvptx64"))]
    fn to_bytes(received: A) -> std::vec::Vec<u8> {
        let mut bytes = std::vec::Vec::new();
        received.encode(&mut |word| bytes.extend(word.to_le_bytes()));
        bytes
    }
}

impl<T: Scalar> Sealed for Payload<T> {}

impl<T: Scalar> Answer for Payload<T> {
    #[cfg(not(target_arch = "nvptx64"))]
    type Received = std::vec::Vec<T>;
    const WORDS: u32 = 1;
    const PAYLOAD: bool = true;
    const FINGERPRINT: u64 = message::fingerprint("Payload", &[<T as Message>::FINGERPRINT]);

    #[cfg(not(target_arch = "nvptx64"))]
    unsafe fn receive(words: &[u32]) -> Self::Received {
        let bytes: &[u8] = &bytemuck::cast_slice(&words[1..])[..words[0] as usize];
        bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect()
    }

    #[cfg(not(target_arch = "nvptx64"))]
    fn outline(form: &mut Form) {
        <T as Message>::outline(form);
    }

    #[cfg(not(target_arch = "nvptx64"))]
    fn to_bytes(received: Self::Received) -> std::vec::Vec<u8> {
        bytemuck::cast_slice(&received).to_vec()
    }
}
