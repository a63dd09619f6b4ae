//! Printing and panicking with values, which the host formats.
//!
//! `core`'s formatting makes indirect calls, and takes registers that a tensor-core kernel cannot spare. So on
//! the GPU, `core`'s `panic!` and `assert!` report their place but drop a message that has arguments. These
//! macros send the template and the values instead.
//!
//! Templates are as for `format!`, without widths or precisions that are arguments themselves. Values are
//! integers, floats, `bool`, `char` and `&str`.
//!
//! ```
//! use gpu_executor::fmt::{assert, println};
//! use gpu_executor::{Group, Warp};
//!
//! fn report(warp: Warp, sum: f32) {
//!     assert!(sum.is_finite(), "block {} summed to {sum}", warp.block());
//!     println!(warp, "block {:3}: {sum:.2}", warp.block());
//! }
//! ```

pub(crate) mod log;
pub(crate) mod printable;

pub use gpu_executor_macros::{panic, println};

#[doc(inline)]
pub use crate::{__assert as assert, __assert_eq as assert_eq};

/// `core`'s `assert!`, with a message that reaches the host whole.
#[doc(hidden)]
#[macro_export]
macro_rules! __assert {
    ($condition:expr $(,)?) => { ::core::assert!($condition) };
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => $crate::fmt::panic!($($message)+),
        }
    };
}

/// `core`'s `assert_eq!`, with both values in the message that reaches the host.
#[doc(hidden)]
#[macro_export]
macro_rules! __assert_eq {
    ($left:expr, $right:expr $(,)?) => {
        match (&$left, &$right) {
            (left, right) => $crate::fmt::assert!(
                *left == *right,
                "assertion `{} == {}` failed: {:?} is not {:?}",
                stringify!($left), stringify!($right), left, right
            ),
        }
    };
    ($left:expr, $right:expr, $($message:tt)+) => { $crate::fmt::assert!($left == $right, $($message)+) };
}
