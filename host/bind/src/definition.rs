//! What `#[kernel]` says of a kernel.

use crate::family::Instances;

/// One kernel of the module.
pub struct Definition {
    /// That of its function.
    pub name: &'static str,
    /// The lines of its doc comment.
    pub docs: &'static [&'static str],
    /// The name of each argument from the host, and whether it is `#[inout]`.
    pub parameters: &'static [(&'static str, bool)],
    /// Adds each, in the order in which they are listed.
    pub instances: fn(&mut Instances),
}

inventory::collect!(Definition);
