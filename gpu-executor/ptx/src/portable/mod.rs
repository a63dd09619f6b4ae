//! The instructions of sm_80, which every later GPU runs too.
//!
//! A kernel is compiled once. For any GPU but a Hopper the host replaces the library's instructions that sm_80 lacks, just before
//! the driver compiles it. Where the algorithm differs too, the kernel has both ways, and asks `is_portable`. A user's own
//! instructions are never replaced or left out.

mod multiply;
mod sm_80;
mod twins;

use crate::error::{Error, Result};
use crate::syntax::{Instruction, Module};
use crate::{check, marks, parse};

/// The attribute of a kernel whose blocks run in clusters of two.
pub const CLUSTER: &str = ".reqnctapercluster 2";

/// The same module for sm_80.
pub fn lower(ptx: &str) -> Result<String> {
    let mut module = parse::module(ptx)?;
    module.target = "sm_80".into();
    // A plain kernel has had no need to declare it.
    module.declare(".extern .shared .align 1024 .b8 gpu_executor_shared[]");
    for function in module.functions_mut() {
        function.attributes.retain(|attribute| attribute != CLUSTER);
        let Some(body) = &mut function.body else { continue };
        marks::set_operand(body, "portable", "1")?;
        marks::read_start(body)?;
        let mut old = std::mem::take(body).into_iter().peekable();
        while let Some(statement) = old.next() {
            let step = old.next_if(|next| next.mark("step").is_some());
            let step = step.as_ref().and_then(|step| step.mark("step")).unwrap_or_default();
            match statement.instruction().and_then(|instruction| twins::replace(instruction, step)) {
                Some(twin) => body.extend(twin?),
                None => body.push(statement),
            }
        }
    }
    module.instructions().try_for_each(refuse_newer)?;
    check::module(&module, &check::KEPT)?;
    Ok(module.to_string())
}

/// Fails if [`lower`] would meet an instruction that sm_80 lacks, and that has no twin.
pub fn check(module: &Module) -> Result<()> {
    module.instructions().filter(|instruction| !twins::has_one(instruction)).try_for_each(refuse_newer)
}

fn refuse_newer(instruction: &Instruction) -> Result<()> {
    match &instruction.origin {
        _ if sm_80::has(instruction) => Ok(()),
        Some(origin) => Err(Error(format!("{origin}: sm_80 has no `{instruction}`"))),
        None => Err(Error::unknown(format!("sm_80 has no `{instruction}`"))),
    }
}
