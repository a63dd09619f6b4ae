//! What a message is made of, for a caller who learns that only at run time.

use core::any::{TypeId, type_name};
use std::string::{String, ToString};
use std::vec::Vec;

/// Collects the parts of a message that a host supplies one by one, in the order of their words.
#[derive(Default)]
pub struct Form {
    path: Vec<String>,
    leaves: Vec<Leaf>,
}

/// One of those.
#[derive(Clone)]
pub struct Leaf {
    /// The names of the fields that lead to it.
    pub path: Vec<String>,
    /// Its `Message::Wire`.
    pub wire: TypeId,
    /// That of its type.
    pub name: &'static str,
    /// The variants, if it is an enum whose one word is the number of one.
    pub choices: &'static [&'static str],
}

impl Form {
    /// All that `describe` names.
    pub fn of(describe: fn(&mut Self)) -> Vec<Leaf> {
        let mut form = Self::default();
        describe(&mut form);
        form.leaves
    }

    /// Adds a field.
    pub fn field(&mut self, name: impl ToString, describe: fn(&mut Self)) {
        self.path.push(name.to_string());
        describe(self);
        self.path.pop();
    }

    /// Adds a `T` that is supplied as one `Wire`.
    pub fn whole<T, Wire: 'static>(&mut self, choices: &'static [&'static str]) {
        let (path, wire) = (self.path.clone(), TypeId::of::<Wire>());
        self.leaves.push(Leaf { path, wire, name: type_name::<T>(), choices });
    }
}
