//! Marks that say which operand a pass is to change.

use crate::error::{Error, Result};
use crate::parse::code;
use crate::syntax::{Instruction, Statement};

/// Puts `value` in place of the last operand before each mark of this name, and removes those. Tells whether there was one.
pub fn set_operand(body: &mut Vec<Statement>, name: &str, value: &str) -> Result<bool> {
    let len = body.len();
    for at in 0..len {
        if body[at].mark(name).is_some() {
            let Some(Statement::Instruction(Instruction { operands, .. })) = body[..at].last_mut() else {
                return Err(Error::unknown(format!("the mark `{name}` follows no instruction")));
            };
            operands.pop();
            operands.push(value.into());
        }
    }
    body.retain(|statement| statement.mark(name).is_none());
    Ok(body.len() < len)
}

/// Has a function ask where shared memory starts. The library takes that for granted, but it is elsewhere in the second block
/// of a cluster, and on other GPUs.
pub fn read_start(body: &mut Vec<Statement>) -> Result<()> {
    if set_operand(body, "start", "%shared_start")? {
        body.splice(..0, code(".reg .b32 %shared_start; mov.u32 %shared_start, gpu_executor_shared;"));
    }
    Ok(())
}
