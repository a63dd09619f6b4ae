//! What `gpu-executor` says of a kernel, in marks of its entry.

use crate::error::{Error, Result};
use crate::syntax::Function;

/// What the GPU's build has made of a kernel.
#[derive(Clone, Default)]
pub struct Note {
    /// Zero for a plain kernel.
    pub threads: u32,
    /// Of a block.
    pub shared_bytes: u32,
    /// How many of its warps are in warpgroups, which come first.
    pub grouped_warps: u32,
    /// Whether its blocks run in clusters of two.
    pub is_paired: bool,
    /// The fingerprint of each.
    pub arguments: Vec<String>,
    /// The function through which its warps end, and the one that that ends in.
    pub(crate) leave: String,
    pub(crate) finish: String,
}

impl Note {
    /// That of the kernel in a module that [`split`](crate::split) has made.
    pub fn read(ptx: &str) -> Result<Self> {
        let module = crate::parse::module(ptx)?;
        let kernel = module.functions().find(|function| function.is_kernel());
        Self::of(kernel.ok_or_else(|| Error("the module has no kernel".into()))?)
    }

    pub(crate) fn of(kernel: &Function) -> Result<Self> {
        let marks = |name| kernel.statements().iter().filter_map(move |statement| statement.mark(name));
        let note = || {
            let [threads, shared, grouped, paired, leave, finish] = marks("kernel").next()? else {
                return None;
            };
            Some(Self {
                threads: threads.parse().ok()?,
                shared_bytes: shared.parse().ok()?,
                grouped_warps: grouped.parse().ok()?,
                is_paired: paired != "0",
                arguments: marks("argument").flatten().cloned().collect(),
                leave: leave.clone(),
                finish: finish.clone(),
            })
        };
        note().ok_or_else(|| {
            Error(format!("`{}` is an entry point that `#[kernel]` did not make", kernel.name))
        })
    }
}
