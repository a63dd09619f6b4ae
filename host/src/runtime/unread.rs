//! Launches on another library's stream, whose ends nobody here sees.

use std::io::Write;
use std::sync::{Arc, Once};
use std::time::Duration;

use crate::Error;
use crate::driver::Control;

/// How often the reactor looks for their panics and printed lines. It never stops, since a graph can replay them at any time.
pub const WATCHING: Duration = Duration::from_millis(10);

/// The one control record of them all. A panic traps, so there is no second.
pub struct Unread {
    pub control: Arc<Control>,
    printed: Once,
}

impl Unread {
    pub fn new(control: Arc<Control>) -> Self {
        control.set_unread(true);
        Self { control, printed: Once::new() }
    }

    /// That of one of them, which the first to ask prints.
    pub fn panic(&self) -> Option<Error> {
        let panic = self.control.failure().filter(|error| matches!(error, Error::Panic(_)))?;
        // With standard error closed there is nobody to tell.
        self.printed.call_once(|| _ = writeln!(std::io::stderr(), "{panic}"));
        Some(panic)
    }
}
