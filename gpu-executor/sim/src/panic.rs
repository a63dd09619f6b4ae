//! Turns a panic in a simulated warp into the record that the GPU would write.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::machine;
use gpu_executor_abi::render;
use gpu_executor_abi::text::{self, Argument};

pub struct Caught {
    pub file: String,
    pub line: u32,
    pub message: String,
}

std::thread_local! {
    static LAST: RefCell<Option<Caught>> = const { RefCell::new(None) };
}

/// Panics with the message that the host would make of the GPU's record.
#[track_caller]
pub fn panic_with(template: &str, arguments: &[Argument]) -> ! {
    let mut words = Vec::new();
    text::write(template, arguments, &mut |word| words.push(word));
    panic!("{}", render::message(&mut words.into_iter()))
}

pub fn catch(warp: &dyn Fn()) -> Result<(), Caught> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);
    panic::catch_unwind(AssertUnwindSafe(warp)).map_err(|payload| {
        let message = payload.downcast_ref::<&str>().map(|text| text.to_string());
        let message = message.or_else(|| payload.downcast_ref::<String>().cloned());
        // A hook installed after ours hides the location. With no text either, this is no panic:
        // the scheduler is unwinding the warp.
        let unplaced = message.map(|message| Caught { file: String::new(), line: 0, message });
        LAST.take().or(unplaced).unwrap_or_else(|| panic::resume_unwind(payload))
    })
}

/// Only the hook learns where a panic happened. Panics outside the simulator go on to the old one.
fn install_hook() {
    let outer = panic::take_hook();
    panic::set_hook(Box::new(move |info| match (machine::is_installed(), info.location()) {
        (true, Some(at)) => {
            let message = info.payload_as_str().unwrap_or_default().to_string();
            LAST.set(Some(Caught { file: at.file().to_string(), line: at.line(), message }));
        }
        _ => outer(info),
    }));
}
