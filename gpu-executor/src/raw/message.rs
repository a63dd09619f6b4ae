//! Values that cross from the host to a kernel, or from one warp to another.
//!
//! They travel as 32-bit words, field by field, so the two targets need not agree on any layout.

use core::marker::PhantomData;
use core::mem::ManuallyDrop;

use float8::{F8E4M3, F8E5M2};
use gpu_executor_abi::{BOX_ROWS, Cutting, Parameter};
use half::{bf16, f16};

#[cfg(not(target_arch = "nvptx64"))]
use super::form::Form;

/// A value that can be a kernel's argument, a request, a job, or a value in a pipe or channel.
///
/// Derive it for a struct or enum of messages, or derive [`Plain`]. References, [`Lanes`](crate::Lanes) and
/// task handles are not messages: they mean nothing on another warp.
///
/// A message with a destructor is dropped once: by the task that has it last, or at the block's end if nobody has
/// received it. A panic or an abort runs no destructor.
///
/// # Safety
///
/// `encode` must put exactly `WORDS` words, from which `decode` must make the same value. Neither may panic.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent to a kernel or to another warp",
    note = "derive `Message` or `Plain` for your own types; references, `Lanes` and task handles stay on their warp"
)]
pub unsafe trait Message: Sized + 'static {
    /// What the host must supply for it: the type itself, or for a struct or tuple its [`Fields`].
    type Wire: 'static;
    /// How many words of 32 bits it takes.
    const WORDS: u32;
    /// Whether several tasks may each be given the same value.
    const COPY: bool;
    /// Stands for what its words mean. The host's build and the GPU's compare theirs.
    const FINGERPRINT: u64 = fingerprint("", &[Self::WORDS as u64]);
    /// What it takes in a shared array. If that is less than a word, the rest of the word means nothing.
    #[doc(hidden)]
    const PACKED_BYTES: u32 = Self::WORDS * 4;
    /// If it is an output that is cut into pieces.
    #[doc(hidden)]
    const CUTTING: Option<Cutting> = None;
    /// If it is a matrix or a tensor.
    #[doc(hidden)]
    const BOX_ROWS: u32 = BOX_ROWS;

    /// Any values of the parts that it names must make one of these.
    #[cfg(not(target_arch = "nvptx64"))]
    #[doc(hidden)]
    fn outline(form: &mut Form) {
        if Self::WORDS > 0 {
            form.whole::<Self, Self::Wire>(&[]);
        }
    }

    /// Gives those words, in order.
    fn encode(&self, put: &mut impl FnMut(u32));

    /// Makes it again from them.
    ///
    /// # Safety
    ///
    /// `next` must give the words of a value of this type, whose memory lasts until the kernel ends. Unless the type is
    /// `COPY`, that value must have been forgotten, and is decoded by one task.
    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self;

    /// One warp of a block calls this on a value from the host, before any task uses it. If that `is_late`, and not at
    /// the kernel's start, lanes may have written its memory.
    ///
    /// # Safety
    ///
    /// All lanes of the warp must call it together.
    unsafe fn arrive(&self, _is_late: bool) {}
}

/// A [`Message`] that names no memory, so that the host can make one and read one. Derive it.
///
/// Numbers are plain, and so are arrays, options and [`heapless`] collections of plain values.
///
/// # Safety
///
/// No part of it may be a handle to memory, such as a [`Slice`](crate::Slice): the host keeps a plain value for as long
/// as it likes, and passes it to any kernel.
pub unsafe trait Plain: Message<Wire = Self> + Clone + Send {}

/// A kernel's argument of this type, as the host knows it.
pub const fn parameter<T: Message>() -> Parameter {
    Parameter { words: T::WORDS, cutting: T::CUTTING, box_rows: T::BOX_ROWS }
}

/// A hash (FNV-1a) of a type's name, and of the fingerprints and constants that it is made of.
pub const fn fingerprint(name: &str, parts: &[u64]) -> u64 {
    let (name, mut hash, mut at) = (name.as_bytes(), 0xcbf2_9ce4_8422_2325u64, 0);
    while at < name.len() + parts.len() * 8 {
        let byte = match at.checked_sub(name.len()) {
            None => name[at],
            Some(at) => parts[at / 8].to_le_bytes()[at % 8],
        };
        hash = (hash ^ byte as u64).wrapping_mul(0x100_0000_01b3);
        at += 1;
    }
    hash
}

/// Tells a derive whether `T` itself implements `Drop`: then its own constant hides that of the trait.
pub struct Destructor<T>(PhantomData<T>);

#[allow(drop_bounds)]
impl<T: Drop> Destructor<T> {
    /// It does.
    pub const EXISTS: bool = true;
}

/// See [`Destructor`].
pub trait NoDestructor {
    /// It does not.
    const EXISTS: bool = false;
}

impl<T> NoDestructor for Destructor<T> {}

/// The [`Wire`](Message::Wire) form of a struct or tuple: the host supplies a tuple of its fields.
pub struct Fields<T>(PhantomData<T>);

/// Decodes a message whose word `i` is `load(i)`.
///
/// # Safety
///
/// As for [`Message::decode`].
#[inline]
pub(crate) unsafe fn read<T: Message>(mut load: impl FnMut(u32) -> u32) -> T {
    let mut index = 0;
    // SAFETY: the caller's promise.
    unsafe {
        T::decode(&mut || {
            index += 1;
            load(index - 1)
        })
    }
}

/// Decodes a plain value from the start of `words`.
///
/// # Safety
///
/// They must be those of a `T`.
pub unsafe fn plain<T: Plain>(words: &[u32]) -> T {
    // SAFETY: the caller's promise, and it names no memory.
    unsafe { read(|index| words[index as usize]) }
}

/// Gives a message away: calls `store` with the index and value of each word, and forgets it.
#[inline]
pub(crate) fn write(message: impl Message, store: impl Fn(u32, u32)) {
    let mut index = 0;
    ManuallyDrop::new(message).encode(&mut |word| {
        store(index, word);
        index += 1;
    });
}

/// One word of a message.
#[cfg(target_arch = "nvptx64")]
#[inline]
pub(crate) fn word(message: impl Message, wanted: u32) -> u32 {
    let found = core::cell::Cell::new(0);
    write(message, |index, word| found.set(if index == wanted { word } else { found.get() }));
    found.get()
}

macro_rules! scalars {
    ($($type:ty, $words:literal: $value:ident => $encode:expr, $bits:ident => $decode:expr;)*) => {$(
        // SAFETY: it is a number.
        unsafe impl Plain for $type {}

        // SAFETY: the two conversions are each other's inverse.
        unsafe impl Message for $type {
            type Wire = Self;
            const WORDS: u32 = $words;
            const COPY: bool = true;
            const FINGERPRINT: u64 = fingerprint(stringify!($type), &[]);
            const PACKED_BYTES: u32 = size_of::<Self>() as u32;

            #[inline]
            fn encode(&self, put: &mut impl FnMut(u32)) {
                let $value = *self;
                let bits: u64 = $encode;
                (0..$words).for_each(|word| put((bits >> (32 * word)) as u32));
            }

            #[inline]
            unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
                let $bits = (0..$words).fold(0, |bits, word| bits | u64::from(next()) << (32 * word));
                $decode
            }
        }
    )*};
}

scalars! {
    bool, 1: value => value.into(), bits => bits != 0;
    u8, 1: value => value.into(), bits => bits as u8;
    i8, 1: value => value as u64, bits => bits as i8;
    u16, 1: value => value.into(), bits => bits as u16;
    i16, 1: value => value as u64, bits => bits as i16;
    u32, 1: value => value.into(), bits => bits as u32;
    i32, 1: value => value as u64, bits => bits as i32;
    u64, 2: value => value, bits => bits;
    i64, 2: value => value as u64, bits => bits as i64;
    usize, 2: value => value as u64, bits => bits as usize;
    isize, 2: value => value as u64, bits => bits as isize;
    f32, 1: value => value.to_bits().into(), bits => f32::from_bits(bits as u32);
    f64, 2: value => value.to_bits(), bits => f64::from_bits(bits);
    f16, 1: value => value.to_bits().into(), bits => f16::from_bits(bits as u16);
    bf16, 1: value => value.to_bits().into(), bits => bf16::from_bits(bits as u16);
    F8E4M3, 1: value => value.to_bits().into(), bits => F8E4M3::from_bits(bits as u8);
    F8E5M2, 1: value => value.to_bits().into(), bits => F8E5M2::from_bits(bits as u8);
}

macro_rules! empty {
    ($([$($generics:tt)*] $type:ty = $value:expr;)*) => {$(
        // SAFETY: it holds nothing.
        unsafe impl<$($generics)*> Plain for $type where Self: Send {}

        // SAFETY: the type has one value.
        unsafe impl<$($generics)*> Message for $type {
            type Wire = Self;
            const WORDS: u32 = 0;
            const COPY: bool = true;

            fn encode(&self, _: &mut impl FnMut(u32)) {}

            unsafe fn decode(_: &mut impl FnMut() -> u32) -> Self {
                $value
            }
        }
    )*};
}

empty! {
    [] () = ();
    [T: 'static] PhantomData<T> = PhantomData;
}

// SAFETY: it holds nothing but a plain value.
unsafe impl<T: Plain> Plain for Option<T> {}

// SAFETY: a flag, and then a `T` or as many words that are not decoded.
unsafe impl<T: Message> Message for Option<T> {
    type Wire = Self;
    const WORDS: u32 = 1 + T::WORDS;
    const COPY: bool = T::COPY;
    const FINGERPRINT: u64 = fingerprint("Option", &[T::FINGERPRINT]);

    fn encode(&self, put: &mut impl FnMut(u32)) {
        put(self.is_some().into());
        match self {
            Some(value) => value.encode(put),
            None => (0..T::WORDS).for_each(|_| put(0)),
        }
    }

    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
        if next() == 0 {
            (0..T::WORDS).for_each(|_| _ = next());
            return None;
        }
        // SAFETY: the caller's promise.
        Some(unsafe { T::decode(next) })
    }

    unsafe fn arrive(&self, is_late: bool) {
        // SAFETY: the caller's promise.
        self.iter().for_each(|value| unsafe { value.arrive(is_late) });
    }
}

// SAFETY: it holds nothing but plain values.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

// SAFETY: the items are encoded and decoded in the same order.
unsafe impl<T: Plain, const N: usize> Message for [T; N] {
    type Wire = Self;
    const WORDS: u32 = N as u32 * T::WORDS;
    const COPY: bool = T::COPY;
    const FINGERPRINT: u64 = fingerprint("[]", &[T::FINGERPRINT, N as u64]);

    #[cfg(not(target_arch = "nvptx64"))]
    fn outline(form: &mut Form) {
        (0..N).for_each(|index| form.field(index, T::outline));
    }

    fn encode(&self, put: &mut impl FnMut(u32)) {
        self.iter().for_each(|item| item.encode(put));
    }

    unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
        // SAFETY: the caller's promise.
        core::array::from_fn(|_| unsafe { T::decode(next) })
    }
}

/// Calls a macro for tuples of each length up to twelve, as `Type index` pairs.
macro_rules! for_tuples {
    ($implement:ident) => {
        $crate::raw::message::for_tuples!($implement [] A0 0 A1 1 A2 2 A3 3 A4 4 A5 5 A6 6 A7 7 A8 8 A9 9 A10 10 A11 11);
    };
    ($implement:ident [$($done:tt)*]) => {};
    ($implement:ident [$($done:tt)*] $type:ident $index:tt $($rest:tt)*) => {
        $implement!($($done)* $type $index);
        $crate::raw::message::for_tuples!($implement [$($done)* $type $index] $($rest)*);
    };
}
pub(crate) use for_tuples;

macro_rules! tuple {
    ($($type:ident $index:tt)*) => {
        // SAFETY: the fields are encoded and decoded in the same order.
        unsafe impl<$($type: Message),*> Message for ($($type,)*) {
            type Wire = Fields<($($type::Wire,)*)>;
            const WORDS: u32 = 0 $(+ $type::WORDS)*;
            const COPY: bool = true $(&& $type::COPY)*;
            const FINGERPRINT: u64 = fingerprint("()", &[$($type::FINGERPRINT),*]);

            #[cfg(not(target_arch = "nvptx64"))]
            fn outline(form: &mut Form) {
                $(form.field($index, $type::outline);)*
            }

            fn encode(&self, put: &mut impl FnMut(u32)) {
                $(self.$index.encode(put);)*
            }

            unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
                // SAFETY: the words of a tuple are those of its fields.
                unsafe { ($($type::decode(next),)*) }
            }

            unsafe fn arrive(&self, is_late: bool) {
                // SAFETY: the caller's promise.
                unsafe { $(self.$index.arrive(is_late);)* }
            }
        }
    };
}

for_tuples!(tuple);

// SAFETY: it is sent as nothing, and a handle that arrives has given out no reference.
unsafe impl Message for super::arch::global::Exposure {
    type Wire = Self;
    const WORDS: u32 = 0;
    const COPY: bool = false;

    fn encode(&self, _: &mut impl FnMut(u32)) {}

    unsafe fn decode(_: &mut impl FnMut() -> u32) -> Self {
        Self::default()
    }
}
