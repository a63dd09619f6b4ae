//! A panic writes where it happened to its launch's control record, and aborts that launch. Its task then leaves.
//!
//! Nothing is formatted here. Formatting makes indirect calls, and one of those anywhere in a kernel
//! makes ptxas serialize its tensor-core instructions.

use core::panic::{Location, PanicInfo};

use gpu_executor_abi::control;
use gpu_executor_abi::text::{self, Argument};

use crate::raw::arch::Update;
use crate::raw::header;

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    let (file, line) = info.location().map_or(("", 0), |at| (at.file(), at.line()));
    report(file, line, info.message().as_str().unwrap_or(""), &[])
}

/// Panics with a message that the host will format.
#[inline(always)]
#[track_caller]
pub fn panic_with(template: &str, arguments: &[Argument]) -> ! {
    use Argument::Number;
    let at = Location::caller();
    // Each call that lends an array has its own on the stack. Most messages can do without.
    match *arguments {
        [Number(kind, bits)] => report_numbers(at, template, kind | ABSENT << 16, bits, 0),
        [Number(first, a), Number(second, b)] => report_numbers(at, template, first | second << 16, a, b),
        _ => report(at.file(), at.line(), template, arguments),
    }
}

const ABSENT: u32 = 0xffff;

#[inline(never)]
#[cold]
fn report_numbers(at: &Location, template: &str, kinds: u32, a: u64, b: u64) -> ! {
    let arguments = [Argument::Number(kinds & 0xffff, a), Argument::Number(kinds >> 16, b)];
    report(at.file(), at.line(), template, &arguments[..if kinds >> 16 == ABSENT { 1 } else { 2 }])
}

#[inline(never)]
#[cold]
fn report(file: &str, line: u32, template: &str, arguments: &[Argument]) -> ! {
    if header::first_panic().update_if(true, 0, Update::Swap, 1) == 0 {
        let record = header::control();
        let mut at = control::PANIC;
        let mut put = |word| {
            record.store(at, word);
            at += 1;
        };
        _ = [line, super::thread::block_number(), super::thread::number_in_block() / 32].map(&mut put);
        text::write_text(file, &mut put);
        text::write(template, arguments, &mut put);
        record.release_if(true, control::PANICKED, 1);
        // The host may have asked for more.
        record.post_if(record.peek(control::ABORT) == 0, control::ABORT, control::END_WAITS);
        ptx!("fence.sc.sys;");
        if record.peek(control::UNREAD) != 0 {
            ptx!("trap;");
        }
    }
    // The build has the lane vote here, against those of its task that come to a `rejoin`.
    ptx!("// gpu-executor-panicked");
    super::leave()
}
