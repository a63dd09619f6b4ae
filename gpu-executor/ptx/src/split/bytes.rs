//! Stores bytes of local memory as whole words.
//!
//! After a store of less than a word, the next load of it misses L1 and takes over 200 cycles. A state machine that
//! lives in memory would pay that at every poll, for its state. No other thread can see the word.
//!
//! This is only for speed, so a store of any other form is left as it is.

use std::collections::HashMap;

use crate::parse::{code, list};
use crate::syntax::{Function, Instruction, Statement, words};

pub fn rewrite(kernel: &mut Function) {
    let is_aligned_frame = |statement: &Statement| match statement.words().collect::<Vec<_>>()[..] {
        [".local", ".align", alignment, ".b8", name, ..] => {
            name.starts_with("__local_depot") && alignment.parse().is_ok_and(|bytes: u32| bytes >= 4)
        }
        _ => false,
    };
    if !kernel
        .statements()
        .iter()
        .take_while(|statement| statement.instruction().is_none())
        .any(is_aligned_frame)
    {
        return;
    }
    let (variables, old) = (variables(kernel), kernel.body.take().unwrap_or_default());
    let (body, mut old) = (kernel.body.insert(Vec::new()), old.into_iter().peekable());
    while let Some(statement) = old.next() {
        // A loop that copies bytes would wait for each in turn.
        let next = old.peek().and_then(Statement::instruction);
        let is_in_copy =
            next.is_some_and(|next| next.is("add.s64") && next.operands.ends_with(&["1".into()]));
        match statement.instruction().and_then(|store| widen(store, &variables)).filter(|_| !is_in_copy) {
            Some(wide) => body.extend(wide),
            None => body.push(statement),
        }
    }
}

/// The registers that hold nothing but one offset in the frame.
fn variables(kernel: &Function) -> HashMap<String, Option<u32>> {
    let mut offsets = HashMap::new();
    for Instruction { opcode, operands, .. } in kernel.instructions() {
        let offset = match &operands[..] {
            [_, frame, offset] if opcode == "add.u64" && frame == "%SPL" => offset.parse().ok(),
            _ => None,
        };
        let results = operands.first().filter(|first| !first.starts_with('[')).into_iter();
        for register in results.flat_map(|first| words(first)).filter(|register| register.starts_with("%rd"))
        {
            // LLVM may give a register a second value.
            offsets.entry(register.into()).and_modify(|known| *known = None).or_insert(offset);
        }
    }
    offsets
}

fn widen(store: &Instruction, variables: &HashMap<String, Option<u32>>) -> Option<Vec<Statement>> {
    let ([address, value], None, None) = (&store.operands[..], &store.guard, &store.origin) else {
        return None;
    };
    let value = match store.opcode.as_str() {
        "st.local.b8" => format!("mov.b32 mask, 0xff; cvt.u32.u8 new, {value};"),
        "st.local.b16" => format!("mov.b32 mask, 0xffff; cvt.u32.u16 new, {value};"),
        "st.local.v2.b8" => {
            let [low, high] = &list(value.trim_matches(['{', '}']))[..] else { return None };
            format!(
                "mov.b32 mask, 0xffff; cvt.u32.u8 new, {low}; cvt.u32.u8 word, {high}; mad.lo.u32 new, word, 256, new;"
            )
        }
        _ => return None,
    };
    let address = address.trim_matches(['[', ']']);
    let (base, offset) = address.split_once('+').unwrap_or((address, "0"));
    let offset: u32 = offset.parse().ok()?;
    let place = match variables.get(base)?.map(|start| start + offset) {
        Some(at) => format!("add.u64 at, %SPL, {}; mov.b32 shift, {};", at / 4 * 4, at % 4 * 8),
        None => format!(
            "add.s64 at, {base}, {offset}; cvt.u32.u64 shift, at; and.b32 shift, shift, 3; shl.b32 shift, shift, 3;
            and.b64 at, at, -4;"
        ),
    };
    Some(code(&format!(
        "{{ .reg .b64 at; .reg .b32 word, new, mask, shift; {place} {value} ld.local.b32 word, [at];
        shl.b32 mask, mask, shift; shl.b32 new, new, shift; lop3.b32 word, word, mask, new, 0xba; st.local.b32 [at], word; }}"
    )))
}
