//! Keeps reactors out of the driver while the process exits, when the driver is being taken apart.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use super::{Counted, Tally};
use crate::sync::lock;

/// How long an exit waits for a reactor that is inside the driver.
const PATIENCE: Duration = Duration::from_millis(200);

static EXITING: AtomicBool = AtomicBool::new(false);
static ROUNDS: Tally = Tally::new();
static LAST: Mutex<Vec<Box<dyn Fn() + Send>>> = Mutex::new(Vec::new());

unsafe extern "C" {
    fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
}

/// Call it after the driver has started: handlers run last first, and this must come before the driver's.
pub fn watch_for_exit() {
    extern "C" fn on_exit() {
        EXITING.store(true, SeqCst);
        let start = Instant::now();
        while ROUNDS.count() > 0 && start.elapsed() < PATIENCE {
            std::thread::yield_now();
        }
        lock(&LAST).iter().for_each(|work| work());
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handler only touches statics, and does not unwind.
    WATCHING.call_once(|| _ = unsafe { atexit(on_exit) });
}

/// Has `work` done at the exit. It must not call the driver.
pub fn do_last(work: impl Fn() + Send + 'static) {
    lock(&LAST).push(Box::new(work));
}

/// Lets a reactor go round, unless the process is exiting.
pub fn permit() -> Option<Counted<'static>> {
    Some(ROUNDS.enter()).filter(|_| !EXITING.load(SeqCst))
}
