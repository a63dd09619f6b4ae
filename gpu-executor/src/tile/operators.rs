//! Arithmetic on register tiles. Integers wrap, and a quotient is within two units of the last place.

use core::f32::consts::LOG2_E;
use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::layout::Pair;
use super::register::ReadPair;
use super::{Fragment, Layout, RegisterTile};
use crate::raw::arch;
use crate::{Number, float};

macro_rules! operators {
    ($($trait:ident $method:ident $assigning:ident $assign:ident [$($generics:tt)*] $type:ty: $f:expr;)*) => {$(
        impl<const N: u32, L: Layout<N>, F: Fragment<N, $type, L>, $($generics)*> $trait<F> for RegisterTile<N, $type, L> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: F) -> Self {
                self.zip(other, $f)
            }
        }

        impl<const N: u32, L: Layout<N>, F: Fragment<N, $type, L>, $($generics)*> $assigning<F> for RegisterTile<N, $type, L> {
            #[track_caller]
            fn $assign(&mut self, other: F) {
                *self = self.zip(other, $f);
            }
        }
    )*};
}

operators! {
    Add add AddAssign add_assign [T: Number] T: T::plus;
    Sub sub SubAssign sub_assign [T: Number] T: T::minus;
    Mul mul MulAssign mul_assign [T: Number] T: T::times;
    Div div DivAssign div_assign [] f32: arch::float::divide;
}

impl<const N: u32, L: Layout<N>> Neg for RegisterTile<N, f32, L> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(f32::neg)
    }
}

impl<const N: u32, L: Layout<N>> RegisterTile<N, f32, L> {
    /// e to the power of each value, by [`fast_exp2`](float::fast_exp2).
    pub fn exp(self) -> Self {
        self.map(|value| float::fast_exp2(value * LOG2_E))
    }

    /// The magnitude of each value.
    pub fn abs(self) -> Self {
        self.map(f32::abs)
    }
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl<const N: u32, L> ReadPair<N, L> for $type {
            type Value = Self;

            #[inline]
            fn pair(&self, _: Pair) -> [Self; 2] {
                [*self; 2]
            }
        }
    )*};
}

numbers!(f32 u32 i32);
