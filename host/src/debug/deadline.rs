//! The watchdog: a thread that finds work overdue, has a report made, and ends every kernel.
//!
//! It never calls the driver itself, since any call may be held up by the very kernel that hangs.

use std::sync::{Arc, Weak, mpsc};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::error::invalid;
use crate::runtime::{Runtime, Watched};
use crate::sync::spawn;
use crate::{Cause, Device, Error, Hang, Result};

/// Between the two snapshots. A task that has not been resumed in this time is stuck, or busy for long.
const GAP: Duration = Duration::from_millis(20);
/// For the report, which takes some milliseconds unless the driver is held up.
const PATIENCE: Duration = Duration::from_secs(2);
/// For the kernel to end, beyond one more deadline.
const GRACE: Duration = Duration::from_secs(2);

impl Device {
    /// Ends any kernel that runs for longer than `deadline`, with an [`Error::Hang`] that says what each task was
    /// doing. `None` takes the deadline away. `GPU_EXECUTOR_DEADLINE`, in seconds, sets it for a new device.
    ///
    /// A resident kernel has that long for each answer or streamed item, and to leave once it has nothing in hand. The
    /// time starts again whenever earlier work ends, so waiting in a queue does not count. Whatever else is running or
    /// queued is aborted too, and fails with the same error. The device stays usable, unless a loop inside a lane's
    /// closure has to be ended by a trap.
    ///
    /// Kernels that are launched from now on keep a record of their tasks, and are slower for it.
    pub fn set_deadline(&self, deadline: Option<Duration>) -> Result<()> {
        let Self { runtime, .. } = self;
        if deadline.is_some_and(|deadline| deadline.is_zero()) {
            return invalid("a deadline must be longer than zero");
        }
        // Resident kernels return in the form that is wanted now.
        runtime.alone(|| {
            let tables = deadline.map(|_| runtime.heap.driver.tables()).transpose();
            let tables = tables.map_err(|error| runtime.explain(error))?;
            runtime.debugger.change(|state| {
                if deadline.is_some() && !state.has_watchdog {
                    let runtime = Arc::downgrade(runtime);
                    spawn("gpu-watchdog", move || watch(&runtime))?;
                    state.has_watchdog = true;
                }
                (state.deadline, state.tables) = (deadline, (tables.unwrap_or(0), self.processor_numbers()));
                Ok(())
            })
        })
    }
}

fn watch(runtime: &Weak<Runtime>) {
    let mut watched: Vec<Watched> = Vec::new();
    while let Some(runtime) = runtime.upgrade() {
        let deadline = runtime.debugger.change(|state| {
            watched.append(&mut state.watched);
            state.has_watchdog = state.deadline.is_some();
            state.deadline
        });
        let Some(deadline) = deadline else { return };
        // An answer counts even if nobody has looked for it.
        runtime.services().iter().for_each(|service| service.collect());
        // Later work may have been waiting for this, in a ring or for SMs.
        let ended = watched.iter().position(|work| work.end.is_done()).unwrap_or(watched.len());
        watched[ended..].iter_mut().for_each(|work| work.since = None);
        watched.retain(|work| !work.end.is_done() && runtime.healthy().is_ok());
        if let Some(index) = watched.iter_mut().position(|work| work.is_overdue(deadline)) {
            give_up(&runtime, &watched[index], deadline);
            // All of it has been aborted, and gets the time to notice.
            watched.iter_mut().for_each(|work| work.since = None);
        }
        drop(runtime);
        sleep((deadline / 16).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
}

fn give_up(runtime: &Arc<Runtime>, work: &Watched, deadline: Duration) {
    let mut hang = report(runtime, Hang::new(work.kernel, Cause::Deadline(deadline)));
    if work.end.is_done() {
        return;
    }
    runtime.abort_as(Error::Hang(Arc::new(hang.clone())));
    let start = Instant::now();
    while !work.end.is_done() {
        if start.elapsed() > deadline.saturating_add(GRACE) {
            hang.notes.push("It would not end, so the device is lost.".into());
            return runtime.give_up(Error::Hang(Arc::new(hang)));
        }
        sleep(Duration::from_millis(1));
    }
}

/// Adds the tasks to `hang`, or why there are none.
fn report(runtime: &Arc<Runtime>, mut hang: Hang) -> Hang {
    let ((sender, receiver), runtime, bare) = (mpsc::channel(), runtime.clone(), hang.clone());
    let read = move || -> Result<Hang> {
        let device = runtime.heap.driver.inspect();
        let earlier = device.snapshot()?;
        sleep(GAP);
        // SAFETY: the snapshots are this device's.
        Ok(unsafe { bare.with_tasks(&runtime.debugger.kernels(), [&earlier, &device.snapshot()?], device) })
    };
    let read = spawn("gpu-report", move || _ = sender.send(read())).map(|()| receiver.recv_timeout(PATIENCE));
    let note = match read {
        Ok(Ok(Ok(read))) => return read,
        Ok(Ok(Err(error))) | Err(error) => format!("Its tasks could not be read: {error}"),
        Ok(Err(_)) => "Its tasks could not be read, since a call of the driver was waiting for it.".into(),
    };
    hang.notes.push(note);
    hang
}
