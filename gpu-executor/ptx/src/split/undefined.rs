//! Ends the lives of registers where LLVM says that they are undefined.
//!
//! The payload of a `None` is such a register, and LLVM only writes a comment there. To ptxas it then holds whatever it last did, so it is kept
//! alive round every loop that encloses it. It also counts as differing by lane, so a branch on it makes ptxas doubt the warp's convergence from there on.

use crate::error::{Error, Result};
use crate::parse::{UNDEFINED, code};
use crate::syntax::Function;

/// A function with fewer is left as it is. The instructions would make a tight loader spill.
const MANY: usize = 256;

pub fn rewrite(function: &mut Function) -> Result<()> {
    let Some(body) = &mut function.body else { return Ok(()) };
    let has_many = body.iter().filter(|statement| statement.mark(UNDEFINED).is_some()).count() >= MANY;
    for statement in std::mem::take(body) {
        match statement.mark(UNDEFINED) {
            None => body.push(statement),
            Some(_) if !has_many => {}
            Some(words) => {
                let register = words.concat();
                let kind = match register.trim_end_matches(|c: char| c.is_ascii_digit()) {
                    "%p" => "pred",
                    "%rs" => "b16",
                    "%r" | "%f" => "b32",
                    "%rd" | "%fd" => "b64",
                    _ => return Err(Error::unknown(format!("the register `{register}`"))),
                };
                body.extend(code(&format!("mov.{kind} {register}, 0;")));
            }
        }
    }
    Ok(())
}
