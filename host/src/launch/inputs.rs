//! What a launch takes for a kernel's parameters.

use gpu_executor::Fields;

use crate::argument::Encode;
use crate::op::Zip;
use crate::{Argument, DeviceOp, SharedOp, value};

/// The `Form` of an input that is an argument itself, and of one that yields it.
pub struct Given;
pub struct Yielded;

/// What a launch takes for one parameter: an [`Argument`], or an operation that yields one. `Form` is inferred.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be passed where a kernel takes `{Wire}`")]
pub trait Input<'a, Wire, Form> {
    /// The argument.
    type Value: Argument<Wire> + Send + 'a;

    #[doc(hidden)]
    fn into_op(self) -> DeviceOp<'a, Self::Value>;
}

impl<'a, Wire, T: Encode<Wire> + Send + 'a> Input<'a, Wire, Given> for T {
    type Value = T;

    fn into_op(self) -> DeviceOp<'a, T> {
        value(self)
    }
}

impl<'a, 'op: 'a, Wire, T: Encode<Wire> + Send + 'a> Input<'a, Wire, Yielded> for DeviceOp<'op, T> {
    type Value = T;

    fn into_op(self) -> DeviceOp<'a, T> {
        self
    }
}

impl<'a, 'op: 'a, Wire, T: Encode<Wire> + Clone + Send + Sync + 'op> Input<'a, Wire, Yielded>
    for SharedOp<'op, T>
{
    type Value = T;

    fn into_op(self) -> DeviceOp<'a, T> {
        DeviceOp::<'op, T>::from(self)
    }
}

/// What a launch takes for all parameters: a tuple of [`Input`]s, or an operation that yields a tuple of arguments.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple with an input for each of the kernel's parameters"
)]
pub trait Inputs<'a, Wire, Forms> {
    /// The arguments.
    type Values: Argument<Wire> + Send + 'a;

    #[doc(hidden)]
    fn into_op(self) -> DeviceOp<'a, Self::Values>;
}

impl<'a> Inputs<'a, (), ()> for () {
    type Values = ();

    fn into_op(self) -> DeviceOp<'a, ()> {
        value(())
    }
}

impl<'a, 'op: 'a, Wire, T: Encode<Wire> + Send + 'a> Inputs<'a, Wire, Yielded> for DeviceOp<'op, T> {
    type Values = T;

    fn into_op(self) -> DeviceOp<'a, T> {
        self
    }
}

macro_rules! inputs {
    ($($host:ident $wire:ident $form:ident $index:tt)*) => {
        impl<'a, $($wire, $form, $host: Input<'a, $wire, $form>),*> Inputs<'a, Fields<($($wire,)*)>, ($($form,)*)>
            for ($($host,)*)
        {
            type Values = ($($host::Value,)*);

            fn into_op(self) -> DeviceOp<'a, Self::Values> {
                ($(self.$index.into_op(),)*).zip()
            }
        }
    };
}

each_tuple!(inputs);
