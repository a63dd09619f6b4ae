//! Arguments whose types are known only at run time, as those from Python are.

use std::any::TypeId;
use std::marker::PhantomData;

use gpu_executor::abi::{Form, Leaf};
use gpu_executor::{Element, Matrix, Message};

use crate::Result;
use crate::argument::{Argument, Encode, Encoder, Rows};
use crate::error::invalid;

type Put<'a> = Box<dyn FnMut(&mut Encoder) -> Result<()> + Send + Sync + 'a>;

/// What stands for one [`Leaf`] of a message.
pub struct AnyArgument<'a>(Supplied<'a>);

enum Supplied<'a> {
    Typed(TypeId, Put<'a>),
    Choice(usize),
}

impl<'a> AnyArgument<'a> {
    /// For a `Wire`.
    pub fn new<Wire: 'static>(mut value: impl Argument<Wire> + Send + Sync + 'a) -> Self {
        Self(Supplied::Typed(TypeId::of::<Wire>(), Box::new(move |encoder| value.encode(encoder))))
    }

    /// For a request's `Matrix<T>`, as [`Rows`] is.
    pub fn rows<T: Element>(shape: (usize, usize), values: Vec<T>) -> Self {
        let put = move |encoder: &mut Encoder| Rows::new(shape, &values).encode(encoder);
        Self(Supplied::Typed(TypeId::of::<Matrix<T>>(), Box::new(put)))
    }

    /// The variant with this number.
    pub fn choice(number: usize) -> Self {
        Self(Supplied::Choice(number))
    }
}

/// The parts of a `P`.
pub struct Signature<P>(Vec<Leaf>, PhantomData<fn(P)>);

/// An argument for each of those.
pub struct Dynamic<'a, P>(Vec<AnyArgument<'a>>, PhantomData<fn(P)>);

impl<P: Message> Signature<P> {
    /// # Safety
    ///
    /// A part of no words has no leaf, and so is made from nothing. No code may take one as a proof.
    pub unsafe fn new() -> Self {
        Self(Form::of(P::outline), PhantomData)
    }
}

impl<P> Signature<P> {
    /// In the order of their words.
    pub fn leaves(&self) -> &[Leaf] {
        &self.0
    }

    /// Fails unless each has the type of its leaf.
    pub fn check<'a>(&self, arguments: Vec<AnyArgument<'a>>) -> Result<Dynamic<'a, P>> {
        let fits = |(leaf, AnyArgument(argument)): (&Leaf, &AnyArgument)| match *argument {
            Supplied::Typed(wire, _) => wire == leaf.wire,
            Supplied::Choice(number) => number < leaf.choices.len(),
        };
        if arguments.len() != self.0.len() || !self.0.iter().zip(&arguments).all(fits) {
            return invalid(format!("these arguments do not make a `{}`", std::any::type_name::<P>()));
        }
        Ok(Dynamic(arguments, PhantomData))
    }
}

impl<P: Message> Encode<P::Wire> for Dynamic<'_, P> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        for AnyArgument(argument) in &mut self.0 {
            match argument {
                Supplied::Typed(_, put) => put(encoder)?,
                Supplied::Choice(number) => encoder.put(*number as u32),
            }
        }
        Ok(())
    }
}
