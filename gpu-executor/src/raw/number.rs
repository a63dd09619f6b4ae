//! The numbers that register tiles compute with.

use crate::Scalar;
use crate::raw::arch::float;

/// What an [`Element`](crate::Element) is in registers: `f32`, `u32` or `i32`.
pub trait Number: Scalar {
    #[doc(hidden)]
    const LEAST: Self;

    #[doc(hidden)]
    fn plus(self, other: Self) -> Self;
    #[doc(hidden)]
    fn minus(self, other: Self) -> Self;
    #[doc(hidden)]
    fn times(self, other: Self) -> Self;
    /// NaN if either is.
    #[doc(hidden)]
    fn greater(self, other: Self) -> Self;
    /// Orders them, with NaN last.
    #[doc(hidden)]
    fn rank(self) -> i32;
}

macro_rules! numbers {
    ($($type:ty, $least:expr, $plus:expr, $minus:expr, $times:expr, $greater:expr, $rank:expr;)*) => {$(
        impl Number for $type {
            const LEAST: Self = $least;

            numbers!(@pairs plus $plus, minus $minus, times $times, greater $greater);

            #[inline]
            fn rank(self) -> i32 {
                $rank(self)
            }
        }
    )*};
    (@pairs $($name:ident $f:expr),*) => {$(
        #[inline]
        fn $name(self, other: Self) -> Self {
            $f(self, other)
        }
    )*};
}

numbers! {
    u32, 0, u32::wrapping_add, u32::wrapping_sub, u32::wrapping_mul, Ord::max, |value: u32| (value ^ 1u32 << 31).cast_signed();
    i32, i32::MIN, i32::wrapping_add, i32::wrapping_sub, i32::wrapping_mul, Ord::max, i32::from;
    f32, f32::NEG_INFINITY, core::ops::Add::add, core::ops::Sub::sub, core::ops::Mul::mul, float::maximum, rank;
}

#[inline]
fn rank(value: f32) -> i32 {
    let magnitude = value.abs().to_bits().cast_signed();
    match value {
        _ if value.is_nan() => i32::MAX,
        ..0.0 => -magnitude,
        _ => magnitude,
    }
}
