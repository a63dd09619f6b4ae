//! The shapes that a kernel declares for its arguments.

#![allow(missing_docs)]

/// An argument that `#[shape]` can stand on.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no shape: `#[shape]` is for matrices, slices, tensors and outputs"
)]
pub trait Shaped {
    /// Whether its rows follow one another, so that all of it can count as one.
    const IS_FLAT: bool;

    /// Its length along four axes, the last of which is a row's.
    fn lengths(words: &[u32]) -> [u32; 4];
}

/// What a kernel says of one argument.
#[derive(Clone, Copy)]
pub struct Declared {
    pub argument: &'static str,
    /// Where its words start, among those of all arguments.
    pub offset: u32,
    pub kind: Kind,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Array {
        lengths: fn(&[u32]) -> [u32; 4],
        is_flat: bool,
        axes: &'static [Axis],
    },
    /// An integer that stands in some shape.
    Integer {
        read: fn(&[u32]) -> i128,
    },
}

pub struct Axis {
    pub text: &'static str,
    pub length: Term,
    /// It holds unless it is zero.
    pub bound: Term,
}

/// An expression over the names of lengths.
pub enum Term {
    /// `_`
    Any,
    Name {
        name: &'static str,
    },
    /// `text` is empty for a literal.
    Constant {
        text: &'static str,
        value: i128,
    },
    Binary {
        operator: &'static str,
        left: &'static Self,
        right: &'static Self,
    },
}
