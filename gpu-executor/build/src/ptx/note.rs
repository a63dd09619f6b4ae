//! What `gpu-executor` says of a kernel, in comments of its entry.

use crate::{Error, Result};

const RESOURCES: &str = "// gpu-executor: ";
const ARGUMENT: &str = "// gpu-executor-argument ";

#[derive(Default)]
pub struct Note<'a> {
    /// Zero for a plain kernel.
    pub threads: u32,
    pub shared_bytes: u32,
    /// How many of its warps are in warpgroups, which come first.
    pub grouped_warps: u32,
    pub is_paired: bool,
    /// The function through which its warps end early.
    pub leave: &'a str,
    /// The fingerprint of each.
    pub arguments: Vec<&'a str>,
}

impl<'a> Note<'a> {
    pub fn of(name: &str, kernel: &'a str) -> Result<Self> {
        Self::parse(kernel)
            .ok_or_else(|| Error(format!("`{name}` is an entry point that `#[kernel]` did not make")))
    }

    fn parse(kernel: &'a str) -> Option<Self> {
        let words: Vec<_> = kernel.split_once(RESOURCES)?.1.lines().next()?.split_whitespace().collect();
        let ["threads", threads, "shared", shared, "grouped", grouped, "paired", paired, "leave", leave] =
            words[..]
        else {
            return None;
        };
        Some(Self {
            threads: threads.parse().ok()?,
            shared_bytes: shared.parse().ok()?,
            grouped_warps: grouped.parse().ok()?,
            is_paired: paired != "0",
            leave,
            arguments: kernel.lines().filter_map(|line| line.trim().strip_prefix(ARGUMENT)).collect(),
        })
    }

    /// As the expression that `#[kernel]` compares with what the host's build finds.
    pub fn for_host(&self) -> String {
        let resources = [self.threads, self.shared_bytes, self.grouped_warps, self.is_paired.into()];
        format!("({resources:?}, &[{}])", self.arguments.join(", "))
    }
}
