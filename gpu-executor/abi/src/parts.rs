//! What lies where in a kernel's shared memory, so that a report can name it.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

/// A `#[shared]` parameter, or an item of one.
#[derive(Clone, Debug)]
pub struct Part {
    /// As the kernel calls it.
    pub name: String,
    /// Its type, with full paths.
    pub kind: &'static str,
    /// Its bytes in the first region of shared memory.
    pub words: Range<u32>,
    /// Those in the second.
    pub tiles: Range<u32>,
    /// The shares that roles must take: what each is called, and the object of the record that says so.
    pub shares: Vec<(String, u32)>,
}

impl Part {
    /// Whether this address of shared memory is one of its own.
    pub fn holds(&self, address: u64) -> bool {
        u32::try_from(address).is_ok_and(|at| self.words.contains(&at) || self.tiles.contains(&at))
    }
}

/// The name of an item of a tuple or array, whose own is a name or a pattern.
pub fn item_name(whole: &str, index: usize, in_array: bool) -> String {
    let Some(items) = whole.strip_prefix(['(', '[']).and_then(|rest| rest.strip_suffix([')', ']'])) else {
        return if in_array { format!("{whole}[{index}]") } else { format!("{whole}.{index}") };
    };
    let mut depth = 0;
    let mut items = items.split(|c| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        c == ',' && depth == 0
    });
    items.nth(index).unwrap_or(whole).trim().trim_start_matches("mut ").into()
}

/// What a task is called, given its future's type: the first function in that which is no library's.
pub fn task_name(future: &str) -> &str {
    const LIBRARIES: [&str; 4] = ["gpu_executor::", "core::", "futures_", "embassy_"];
    if future.starts_with("gpu_executor::task::spawn::worker::Worker<") {
        return "worker";
    }
    let mut paths = future.split(['<', '>', ',', ' ', '(', ')', '[', ']', ';', '&']);
    let is_own = |path: &&str| {
        path.contains("::")
            && !path.starts_with("::")
            && !LIBRARIES.iter().any(|start| path.starts_with(start))
    };
    let path = paths.find(is_own).or(future.split('<').next()).unwrap_or(future);
    path.rsplit("::").find(|segment| !segment.starts_with(['{', '_'])).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::{item_name, task_name};

    #[test]
    fn a_task_is_named_after_its_function() {
        for (future, name) in [
            (
                "gpu_executor::task::BothForms<mine::load<half::bf16>::{{closure}}::{{closure}}, (u32,), ()>",
                "load",
            ),
            ("mine::kernel::__body::{{closure}}::{{closure}}", "kernel"),
            ("gpu_executor::task::spawn::worker::Worker<mine::Job>", "worker"),
            ("gpu_executor::task::YieldNow", "YieldNow"),
        ] {
            assert_eq!(task_name(future), name);
        }
    }

    #[test]
    fn items_are_named_as_the_pattern_has_them() {
        let whole = "(pipe, (mut a, b), [c, d],)";
        assert_eq!([0, 1, 2].map(|index| item_name(whole, index, false)), ["pipe", "(mut a, b)", "[c, d]"]);
        assert_eq!(item_name("(mut a, b)", 0, false), "a");
        assert_eq!([item_name("pipes", 1, true), item_name("pair", 0, false)], ["pipes[1]", "pair.0"]);
    }
}
