//! Launches on another library's stream, whose ends nobody here sees.

use std::io::Write;
use std::sync::{Arc, Once};
use std::time::Duration;

use super::{Issue, Runtime, Work, exit};
use crate::driver::{Control, Place, RawStream};
use crate::error::invalid;
use crate::{Error, Result};

/// How often the reactor looks for their panics and printed lines. It never stops, since a graph can replay them at any time.
pub const WATCHING: Duration = Duration::from_millis(10);

/// The one control record of them all. A panic traps, so there is no second.
pub struct Unread {
    control: Arc<Control>,
    printed: Once,
}

impl Runtime {
    pub fn unread_control(self: &Arc<Self>) -> Result<Arc<Control>> {
        if let Some(unread) = self.unread.get() {
            return Ok(unread.control.clone());
        }
        let control = self.control()?;
        control.set_unread(true);
        let unread = self.unread.get_or_init(|| {
            let runtime = self.clone();
            exit::do_last(move || runtime.look_for_unread());
            Unread { control, printed: Once::new() }
        });
        self.poke(false);
        Ok(unread.control.clone())
    }

    /// Prints what they have printed, and where one has panicked. It calls no driver.
    pub(super) fn look_for_unread(&self) {
        let Some(Unread { control, printed }) = self.unread.get() else { return };
        self.log.drain();
        if let Some(panic @ Error::Panic(_)) = control.failure() {
            // With standard error closed there is nobody to tell.
            printed.call_once(|| _ = writeln!(std::io::stderr(), "{panic}"));
            self.fault.get_or_init(|| panic);
        }
    }

    /// Gives work to another library's stream, once this device's own uses of its buffers have ended.
    pub async fn enqueue_unread(
        self: &Arc<Self>,
        stream: &dyn RawStream,
        work: Work<'_>,
        issue: impl Issue,
    ) -> Result<()> {
        if work.is_graph
            || work.accesses.iter().any(|access| access.allocation.memory.place() == Place::Mapped)
        {
            return invalid(
                "another library's stream takes launches and fills, but no replay and nothing in host memory",
            );
        }
        for access in work.accesses {
            access.on_host(self, |_| ()).await?;
        }
        loop {
            let blocker = {
                let mut order = self.order();
                order.make_gap(self);
                order.blocker(self, work)?
            };
            let Some(blocker) = blocker else { break };
            self.wait(&blocker).await?;
        }
        issue(stream).map_err(|error| self.explain(error))
    }
}
