//! Operations on tuples: joining several into one, and taking one apart.

use std::sync::{Arc, Mutex};

use super::Chain;
use crate::DeviceOp;
use crate::sync::lock;

/// Joins operations into one that yields a tuple of their values. They go to the same stream, in this order.
#[macro_export]
macro_rules! zip {
    ($($operation:expr),+ $(,)?) => {
        $crate::Zip::zip(($($crate::DeviceOp::from($operation),)+))
    };
}

/// A tuple of operations. See [`zip!`].
pub trait Zip<'a> {
    /// A tuple of their values.
    type Values;

    /// One operation that runs them all.
    fn zip(self) -> DeviceOp<'a, Self::Values>;
}

macro_rules! tuple {
    ($first:ident $_a:ident $_b:ident 0 $($type:ident $_c:ident $_d:ident $index:tt)*) => {
        tuple!(@all $first; $first 0 $($type $index)*);
    };
    (@all $first:ident; $($type:ident $index:tt)*) => {
        impl<'a, $($type: Send + 'a),*> Zip<'a> for ($(DeviceOp<'a, $type>,)*) {
            type Values = ($($type,)*);

            fn zip(self) -> DeviceOp<'a, Self::Values> {
                DeviceOp::new(async move |chain: Chain| Ok(($(self.$index.run(chain.clone()).await?,)*)))
            }
        }

        impl<'a, $($type: Send + 'a),*> DeviceOp<'a, ($($type,)*)> {
            /// Keeps the first of its values.
            pub fn first(self) -> DeviceOp<'a, $first> {
                self.map(|values| values.0)
            }

            /// An operation for each of its values. Whichever is polled first runs this one, once.
            pub fn unzip(self) -> ($(DeviceOp<'a, $type>,)*) {
                let parts = self.map(|values| Arc::new(($(Mutex::new(Some(values.$index)),)*))).shared();
                ($(DeviceOp::from(parts.clone()).map(|parts| take(&parts.$index)),)*)
            }
        }
    };
}

each_tuple!(tuple);

fn take<T>(part: &Mutex<Option<T>>) -> T {
    lock(part).take().expect("each part has one operation")
}
