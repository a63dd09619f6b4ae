//! In a kernel whose blocks run in pairs, the second block's shared memory does not start at the address that the library
//! takes for granted.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::item::pattern;

const START: &str = "\t.reg .b32 %shared_start;\n\tmov.u32 %shared_start, gpu_executor_shared;\n";

/// Rewrites the kernel, or a function that it calls.
pub fn rewrite(item: &str) -> String {
    static MARKED: LazyLock<Regex> = pattern!(r"\d+; // gpu-executor-start");
    match item.split_once("\n{\n").filter(|_| MARKED.is_match(item)) {
        Some((head, body)) => format!("{head}\n{{\n{START}{}", MARKED.replace_all(body, "%shared_start;")),
        None => item.into(),
    }
}

#[test]
fn the_start_is_read_once() {
    let kernel = ".entry k()\n{\n\tmov.u32 %r1, 1024; // gpu-executor-start\n}";
    let expected = format!(".entry k()\n{{\n{START}\tmov.u32 %r1, %shared_start;\n}}");
    assert_eq!(rewrite(kernel), expected);
    assert_eq!(rewrite(".func f()\n{\n\tret;\n}"), ".func f()\n{\n\tret;\n}");
}
