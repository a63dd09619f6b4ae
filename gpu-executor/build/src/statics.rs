//! Refuses statics that can change. Every lane would change one by itself, and then read back a value of
//! its own, which would steer a task differently in different lanes.

use crate::error::{Error, Result};

pub fn refuse_mutable(llvm_ir: &str) -> Result<()> {
    let Some(name) = llvm_ir.lines().find_map(mutable_static) else { return Ok(()) };
    Err(Error(format!(
        "a kernel uses the static `{}`, which can change. All lanes of a task must take the same path, and \
         such a static would tell them apart: keep shared state in pipes and the library's other types",
        rustc_demangle::demangle(name).to_string().rsplit_once("::h").map_or(name, |(path, _)| path)
    )))
}

/// The name in a line such as `@name = internal global i32 0`.
fn mutable_static(line: &str) -> Option<&str> {
    let (name, definition) = line.strip_prefix('@')?.split_once(" = ")?;
    let kind = definition.split(' ').find(|word| matches!(*word, "global" | "constant"))?;
    (kind == "global" && !name.starts_with("llvm.")).then(|| name.trim_matches('"'))
}
