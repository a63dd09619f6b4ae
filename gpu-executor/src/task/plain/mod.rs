//! Plain kernels, which have no tasks: their function runs once for each thread.

pub mod thread;

use core::marker::PhantomData;

use crate::raw::arch::{Resources, shared};
use crate::raw::{RawSlice, arch, header};
use crate::task::plan::{Instance, within_room};
use crate::task::{Place, Size, entry};
use crate::{Message, Scalar};

/// The second type parameter of a plain [`Kernel`](crate::Kernel).
pub struct PerThread;

/// What a plain kernel's `#[shared]` parameter can be.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a `#[shared]` parameter of a plain kernel",
    note = "its threads can share a `SharedArray<T, N>` or `BlockAtomics<T, N>`; the other types are for a kernel with roles"
)]
pub trait ThreadShared: Sized {
    const SIZE: Size;
    /// Whether all the kernel's shared memory starts as zero.
    const IS_ZEROED: bool = false;

    fn at(place: Place) -> Self;
}

impl ThreadShared for () {
    const SIZE: Size = Size::ZERO;

    fn at(_: Place) {}
}

macro_rules! tuple {
    ($($type:ident $index:tt)*) => {
        impl<$($type: ThreadShared),*> ThreadShared for ($($type,)*) {
            const SIZE: Size = Size::ZERO $(.plus($type::SIZE))*;
            const IS_ZEROED: bool = false $(|| $type::IS_ZEROED)*;

            fn at(mut place: Place) -> Self {
                ($($type::at(place.advance($type::SIZE)),)*)
            }
        }
    };
}

crate::raw::message::for_tuples!(tuple);

/// What such a parameter takes.
pub const fn thread_shared_bytes<S: ThreadShared>() -> u32 {
    S::SIZE.words
}

pub struct Threads<K, S>(PhantomData<(K, S)>);

impl<K: Instance, S: ThreadShared> Resources for Threads<K, S> {
    /// The build gives such a kernel no launch bounds.
    const THREADS: u32 = 0;
    const SHARED_BYTES: u32 = within_room::<K>(header::bytes(0) + S::SIZE.words);
    const GROUPED_WARPS: u32 = 0;
    const PAIRED: bool = false;

    fn end() {}

    fn finish() {}
}

/// What every thread of a plain kernel runs.
///
/// # Safety
///
/// `words` must be a `Launch` and then an encoded `P`, and the memory that they name
/// must last until the kernel ends. The block must have the shared memory of its `Threads`.
#[inline(always)]
pub unsafe fn enter_threads<K: Instance, P: Message, S: ThreadShared>(words: &[u32], body: impl Fn(P, S)) {
    arch::declare::<Threads<K, S>>();
    arch::thread::each(|| {
        // SAFETY: the caller's promise.
        let (launch, arguments) = unsafe { entry::parameters(words) };
        header::set_launch(launch);
        let place = Place::START.plus(Size::words(header::bytes(0)));
        if S::IS_ZEROED {
            let threads = thread::block_dim_x() * thread::block_dim_y() * thread::block_dim_z();
            let offsets = (arch::thread::number_in_block() * 4..S::SIZE.words).step_by(threads as usize * 4);
            offsets.for_each(|offset| shared::store(place.words + offset, 0));
            arch::thread::sync();
        }
        body(arguments, S::at(place));
    });
}

/// Stands for a plain kernel's `&[T]` or `*const T`.
#[derive(Message)]
#[message(whole)]
pub struct Borrowed<T: Scalar>(RawSlice, PhantomData<T>);

impl<T: Scalar> Borrowed<T> {
    /// # Safety
    ///
    /// This must be a launched kernel's argument, which nobody writes until that kernel ends.
    #[inline]
    pub unsafe fn get(&self) -> &[T] {
        // SAFETY: the caller's promise.
        unsafe { core::slice::from_raw_parts(self.0.address as *const T, self.0.len() as usize) }
    }
}

/// Stands for a plain kernel's `*mut T`.
#[derive(Message)]
#[message(whole)]
pub struct Pointer<T: Scalar>(RawSlice, PhantomData<T>);

impl<T: Scalar> Pointer<T> {
    /// The address of the first element.
    #[inline]
    pub fn get(&self) -> *mut T {
        self.0.address as *mut T
    }
}
