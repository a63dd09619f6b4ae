//! The tensor cores' instructions for one product.

use core::marker::PhantomData;

use super::layout::Sizes;
use super::{Columns, Operand, Width, quadrants};
use crate::raw::arch::wgmma::{self, Registers, Sums};
use crate::raw::arch::{Format, Multiply, Step};
use crate::{Factor, Float, Order, RowMajor, View};

/// Fails the build unless an MMA can sum over `K`.
pub const fn check_depth<T: Factor, const K: u32>() {
    assert!(
        K.is_multiple_of(16) && (K * T::BYTES).is_multiple_of(32),
        "an MMA sums over a multiple of 16 elements and of 32 bytes"
    );
}

/// Starts a product as one batch. It is told whether the sums are still zero.
pub trait Issue<R>: FnOnce(&mut Sums<R>, bool) {}

impl<R, F: FnOnce(&mut Sums<R>, bool)> Issue<R> for F {}

/// `a` times the transpose of `b`. The caller keeps their stages until the batch has ended.
#[inline]
pub fn shared<
    R: Registers,
    T: Factor,
    const N: u32,
    const K: u32,
    A: Order,
    B: Order,
    const IN_QUADRANTS: bool,
>(
    a: View<T, 64, K, A>,
    b: View<T, N, K, B>,
) -> impl Issue<R> + use<R, T, N, K, A, B, IN_QUADRANTS> {
    const {
        assert!(
            T::BYTES > 1 || !(A::COLUMN_MAJOR || B::COLUMN_MAJOR),
            "the tensor cores cannot transpose operands of 8 bits: the rows of both must lie along the sum"
        );
        assert!(
            !matches!(T::FORMAT, Format::I8) || N < 32 || N.is_multiple_of(16),
            "an MMA of `i8` has 8 or 24 columns, or a multiple of 16"
        );
    };
    let (a, b, depth) = (a.descriptors(), b.descriptors(), 32 / T::BYTES);
    move |sums: &mut Sums<R>, are_zero| {
        wgmma::fence();
        for index in 0..K / depth {
            let (a, b, step) = (a(index * depth), b(index * depth), Step { index, first: [a(0), b(0)] });
            match are_zero && index == 0 {
                true => sums.multiply::<Operands<T, A, B, true, IN_QUADRANTS, N>>(a, b, step),
                false => sums.multiply::<Operands<T, A, B, false, IN_QUADRANTS, N>>(a, b, step),
            }
        }
        wgmma::commit();
    }
}

/// The same with `a` in registers.
#[inline]
pub fn registers<R: Registers, T: Float, const N: u32, const K: u32, B: Order>(
    a: Operand<T, K>,
    b: View<T, N, K, B>,
) -> impl Issue<R> + use<R, T, N, K, B>
where
    Columns<K>: Width,
{
    let b = b.descriptors();
    move |sums: &mut Sums<R>, are_zero| {
        wgmma::fence();
        <Columns<K>>::words(|step| {
            let (words, b) = (a.0.as_ref()[step], b(step as u32 * 16));
            match are_zero && step == 0 {
                true => sums.multiply_registers::<Operands<T, RowMajor, B, true>>(words, b),
                false => sums.multiply_registers::<Operands<T, RowMajor, B, false>>(words, b),
            }
            words
        });
        wgmma::commit();
    }
}

/// What an MMA in flight reads. It is invariant, or subtyping could shed a borrow of a stage.
pub struct Reading<H>(pub Option<H>, PhantomData<fn(H) -> H>);

impl<H> Reading<H> {
    pub fn new(stages: Option<H>) -> Self {
        Self(stages, PhantomData)
    }
}

impl<H> Drop for Reading<H> {
    fn drop(&mut self) {
        wgmma::wait::<0>();
    }
}

struct Operands<T, A, B, const IS_FIRST: bool, const IN_QUADRANTS: bool = false, const N: u32 = 0>(
    PhantomData<(T, A, B)>,
);

impl<T: Factor, A: Order, B: Order, const IS_FIRST: bool, const IN_QUADRANTS: bool, const N: u32> Multiply
    for Operands<T, A, B, IS_FIRST, IN_QUADRANTS, N>
{
    const FORMAT: Format = T::FORMAT;
    const A_TRANSPOSED: bool = A::COLUMN_MAJOR;
    const B_TRANSPOSED: bool = B::COLUMN_MAJOR;
    const IS_FIRST: bool = IS_FIRST;
    const IN_QUADRANTS: bool = IN_QUADRANTS && quadrants::suit::<T>(N);
}
