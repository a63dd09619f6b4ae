//! Gives a kernel its tensor maps as one more parameter. They then cost no copy, and a graph keeps them by itself.
//!
//! In place of a map's address, the host passes its offset in that parameter plus one. A real address is even.

use crate::error::{Error, Result};
use crate::parse::code;
use crate::syntax::Statement;
use crate::{check, parse};

/// The same module with room for `count` maps, unless its kernel uses none.
pub fn pass_maps(ptx: &str, count: u32) -> Result<Option<String>> {
    let mut module = parse::module(ptx)?;
    if count == 0 || !module.uses_maps() {
        return Ok(None);
    }
    // Arguments are decoded there, and any other function gets them from there.
    let kernel = module.functions_mut().find(|function| function.is_kernel());
    let kernel = kernel.ok_or_else(|| Error("the module has no kernel".into()))?;
    kernel.parameters.push(format!(".param .align 64 .b8 gpu_executor_maps[{}]", count * 128));
    let mut body = Vec::new();
    for statement in kernel.body.take().into_iter().flatten() {
        // Only a map in device memory can be stale in TMA's cache.
        if let Some(fence) =
            statement.instruction().filter(|instruction| instruction.is("fence.proxy.tensormap"))
        {
            let (map, opcode) = (fence.operands[0].trim_matches(['[', ']']), &fence.opcode);
            let (and, guard) =
                fence.guard.as_ref().map_or(("", String::new()), |guard| (".and", format!(", {guard}")));
            body.extend(code(&format!(
                "{{ .reg .pred %is_in_memory; .reg .b64 %place;
                mov.b64 %place, gpu_executor_maps; cvta.param.u64 %place, %place; sub.s64 %place, {map}, %place;
                setp.ge{and}.u64 %is_in_memory, %place, {}{guard};
                @%is_in_memory {opcode} [{map}], 128; }}",
                count * 128
            )));
            continue;
        }
        if statement.mark("map").is_none() {
            body.push(statement);
            continue;
        }
        let marked = body.pop();
        let Some([to, from]) =
            marked.as_ref().and_then(Statement::instruction).map(|copy| &copy.operands[..])
        else {
            return Err(Error::unknown("the mark `map` follows no move"));
        };
        body.extend(code(&format!(
            "{{ .reg .pred %is_offset; .reg .b64 %place;
            and.b64 %place, {from}, 1; setp.ne.b64 %is_offset, %place, 0;
            mov.b64 %place, gpu_executor_maps; cvta.param.u64 %place, %place;
            add.s64 %place, %place, {from}; add.s64 %place, %place, -1;
            selp.b64 {to}, %place, {from}, %is_offset; }}"
        )));
    }
    kernel.body = Some(body);
    check::module(&module, &check::KEPT)?;
    Ok(Some(module.to_string()))
}
