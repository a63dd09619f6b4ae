//! Where the words of each kind of argument have its shape.

use super::{
    Atomic, Atomics, Cut, DisjointSlice, DisjointTiles, Exchange, Matrix, Output, RowMajor, Slice, Tensor,
    TensorOutput, Totals,
};
use crate::raw::{RawMatrix, RawSlice, message};
use crate::task::plain::{Borrowed, Pointer};
use crate::task::shape::Shaped;
use crate::thread::IndexSpace;
use crate::{Element, Float, Message, Scalar};

/// Its type is one of those here that hold nothing but numbers.
fn numbers<T: Message>(words: &[u32]) -> T {
    // SAFETY: any words make such a value.
    unsafe { message::read(|index| words[index as usize]) }
}

fn of_slice(words: &[u32]) -> [u32; 4] {
    let RawSlice { rows, columns, .. } = numbers(words);
    [1, 1, rows, columns]
}

fn of_matrix(words: &[u32]) -> [u32; 4] {
    let RawMatrix { rows, columns, .. } = numbers(words);
    [1, 1, rows, columns]
}

fn of_tensor(words: &[u32]) -> [u32; 4] {
    let (RawMatrix { rows, columns, .. }, [outer, inner]) = numbers::<(_, [u32; 2])>(words);
    [outer, inner, rows, columns]
}

macro_rules! shapes {
    ($([$($generics:tt)*] $type:ty: $lengths:ident, $is_flat:literal;)*) => {$(
        impl<$($generics)*> Shaped for $type {
            const IS_FLAT: bool = $is_flat;

            fn lengths(words: &[u32]) -> [u32; 4] {
                $lengths(words)
            }
        }
    )*};
}

shapes! {
    [T: Element, const BOX: u32] Matrix<T, RowMajor, BOX>: of_matrix, false;
    [T: Scalar, C: Cut] Output<T, C>: of_matrix, false;
    [T: Element] Exchange<T>: of_matrix, false;
    [T: Float] Totals<T>: of_matrix, false;
    [T: Element, const BOX: u32] Tensor<T, BOX>: of_tensor, false;
    [T: Element] TensorOutput<T>: of_tensor, false;
    [T: Scalar] Slice<T>: of_slice, true;
    [T: Scalar] Borrowed<T>: of_slice, true;
    [T: Scalar] Pointer<T>: of_slice, true;
    [T: Scalar, S: IndexSpace] DisjointSlice<T, S>: of_slice, true;
    [T: Scalar] DisjointTiles<T>: of_slice, true;
    [T: Atomic] Atomics<T>: of_slice, true;
}
