//! Plain kernels, which have no tasks: their function runs once for each thread.

pub mod thread;

use core::marker::PhantomData;

use crate::raw::{RawSlice, arch, header};
use crate::task::entry;
use crate::{Message, Scalar};

/// The second type parameter of a plain [`Kernel`](crate::Kernel).
pub struct PerThread;

/// What every thread of a plain kernel runs.
///
/// # Safety
///
/// `words` must be a `Launch` and then an encoded `P`, and the memory that they name
/// must last until the kernel ends.
#[inline(always)]
pub unsafe fn enter_threads<P: Message>(words: &[u32], body: impl Fn(P)) {
    arch::thread::each(|| {
        // SAFETY: the caller's promise.
        let (launch, arguments) = unsafe { entry::parameters(words) };
        header::set_launch(launch);
        body(arguments);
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
