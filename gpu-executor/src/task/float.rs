//! The float functions that `core` lacks.

use libm::Libm;

use crate::raw::arch::Rough;
use crate::raw::arch::float::{self, Double, Single};

macro_rules! functions {
    (exact: $($exact:ident($($operand:ident),*))*; software: $($name:ident($($other:ident),*) $libm:ident)*;) => {
        /// The methods that `std` gives `f32` and `f64`, for the device.
        ///
        /// `#[kernel]` and `#[task]` bring it into scope. The simulator uses `std`'s own, whose results may
        /// differ in the last bit or two.
        pub trait GpuFloat: Copy {
            $(#[doc = concat!("As `f32::", stringify!($exact), "`.")] fn $exact(self $(, $operand: Self)*) -> Self;)*
            $(#[doc = concat!("As `f32::", stringify!($name), "`.")] fn $name(self $(, $other: Self)*) -> Self;)*
            /// As `f32::powi`.
            fn powi(self, exponent: i32) -> Self;
            /// As `f32::log`.
            fn log(self, base: Self) -> Self;
            /// As `f32::sin_cos`.
            fn sin_cos(self) -> (Self, Self);
            /// As `f32::rem_euclid`.
            fn rem_euclid(self, divisor: Self) -> Self;
            /// As `f32::div_euclid`.
            fn div_euclid(self, divisor: Self) -> Self;
            /// One over the square root.
            fn rsqrt(self) -> Self;
        }

        functions!(f32 Single: $($exact($($operand),*))*; $($name($($other),*) $libm)*);
        functions!(f64 Double: $($exact($($operand),*))*; $($name($($other),*) $libm)*);
    };
    ($type:ident $hardware:ident: $($exact:ident($($operand:ident),*))*; $($name:ident($($other:ident),*) $libm:ident)*) => {
        impl GpuFloat for $type {
            $(#[inline] fn $exact(self $(, $operand: Self)*) -> Self { $hardware::$exact(self $(, $operand)*) })*
            $(#[inline] fn $name(self $(, $other: Self)*) -> Self { Libm::<Self>::$libm(self $(, $other)*) })*

            fn powi(mut self, exponent: i32) -> Self {
                let (mut power, mut rest) = (1.0, exponent.unsigned_abs());
                while rest > 0 {
                    power *= if rest % 2 == 1 { self } else { 1.0 };
                    (self, rest) = (self * self, rest / 2);
                }
                if exponent < 0 { 1.0 / power } else { power }
            }

            fn log(self, base: Self) -> Self {
                GpuFloat::ln(self) / GpuFloat::ln(base)
            }

            fn sin_cos(self) -> (Self, Self) {
                Libm::<Self>::sincos(self)
            }

            fn rem_euclid(self, divisor: Self) -> Self {
                let rest = Libm::<Self>::fmod(self, divisor);
                if rest < 0.0 { rest + divisor.abs() } else { rest }
            }

            fn div_euclid(self, divisor: Self) -> Self {
                let whole = $hardware::trunc(self / divisor);
                if Libm::<Self>::fmod(self, divisor) < 0.0 { whole - divisor.signum() } else { whole }
            }

            fn rsqrt(self) -> Self {
                1.0 / $hardware::sqrt(self)
            }
        }
    };
}

functions! {
    exact: floor() ceil() round() round_ties_even() trunc() fract() sqrt() mul_add(factor, addend);
    software: exp() exp  exp2() exp2  exp_m1() expm1  ln() log  ln_1p() log1p  log2() log2  log10() log10
        powf(exponent) pow  cbrt() cbrt  hypot(other) hypot  sin() sin  cos() cos  tan() tan  asin() asin
        acos() acos  atan() atan  atan2(other) atan2  sinh() sinh  cosh() cosh  tanh() tanh  asinh() asinh
        acosh() acosh  atanh() atanh;
}

/// The greater of two, or NaN if either is, in one instruction.
#[inline]
pub fn maximum(a: f32, b: f32) -> f32 {
    float::maximum(a, b)
}

macro_rules! rough {
    ($($name:ident $function:ident $what:literal;)*) => {$(
        #[doc = concat!($what, ", in one instruction. Subnormal numbers may count as zero.")]
        #[inline]
        pub fn $name(x: f32) -> f32 {
            float::rough(Rough::$function, x)
        }
    )*};
}

rough! {
    fast_exp2 Exp2 "2 to the power of `x`, to about 22 bits";
    fast_log2 Log2 "The logarithm to base 2, to about 22 bits after the point";
    fast_sin Sin "The sine, to about 20 bits after the point between -π and π";
    fast_cos Cos "The cosine, to about 20 bits after the point between -π and π";
    fast_tanh Tanh "The hyperbolic tangent, to about 11 bits";
    fast_recip Recip "One over `x`, to about 23 bits";
    fast_rsqrt Rsqrt "One over the square root, to about 22 bits";
}
