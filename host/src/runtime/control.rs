//! The control record: how the host asks kernels to abort, and how they print and report a panic.

use std::io::Write;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, mpsc};

use gpu_executor::abi::{control, render};

use super::StreamState;
use crate::driver::{Command, Heap, Memory, Place};
use crate::sync::lock;
use crate::{Error, Panic, Result};

pub struct Control {
    record: Memory,
    /// The bus has no atomics, so the blocks share out the log through a word of device memory.
    _log_cursor: Memory,
    /// Where printed lines go instead of standard output. Whoever reads the log holds this.
    capture: Mutex<Option<mpsc::Sender<String>>>,
    /// Whether lines are on their way there, which somebody who finds the log empty must wait for.
    is_draining: AtomicBool,
    /// Whoever changes the record's flag for aborts holds this: what the last abort makes work fail with.
    flag: Mutex<Error>,
    aborts: AtomicU64,
}

impl Control {
    pub fn new(heap: &Arc<Heap>) -> Result<Self> {
        let mut record = heap.allocate(control::LEN as usize * 4, Place::Mapped)?;
        record.clear();
        let cursor = heap.allocate(4, Place::Device)?;
        // SAFETY: the memory is new, and is kept until the command has run.
        unsafe {
            StreamState::run_now(
                heap,
                Command::Fill { address: cursor.address(), count: 1, size: 4, bits: 0 },
            )
        }?;
        for (index, half) in (control::LOG_CURSOR..).zip(halves(cursor.address())) {
            record.word(index).store(half, Relaxed);
        }
        Ok(Self {
            record,
            _log_cursor: cursor,
            capture: Mutex::default(),
            is_draining: AtomicBool::new(false),
            flag: Mutex::new(Error::Aborted),
            aborts: AtomicU64::new(0),
        })
    }

    /// A kernel's first two parameters.
    pub fn parameters(&self) -> [u32; 2] {
        halves(self.record.address())
    }

    pub fn abort(&self, error: Error) {
        let level = if matches!(error, Error::Hang(_)) { control::OVERDUE } else { control::END_WAITS };
        let mut last = lock(&self.flag);
        *last = error;
        self.aborts.fetch_add(1, Release);
        self.record.word(control::ABORT).fetch_max(level, Release);
    }

    /// What aborted work fails with.
    pub fn abort_error(&self) -> Error {
        lock(&self.flag).clone()
    }

    /// Has lanes trap that an abort has not ended.
    pub fn trap(&self) {
        let _flag = lock(&self.flag);
        self.record.word(control::ABORT).store(control::TRAP, Release);
    }

    /// Work during which this count changes has been aborted.
    pub fn aborts(&self) -> u64 {
        self.aborts.load(Acquire)
    }

    /// Lets kernels run again after an abort, unless `aborted` finds one that has still to end.
    pub fn end_abort_unless<T>(&self, aborted: impl FnOnce() -> Option<T>) -> Option<T> {
        let (_held, flag) = (lock(&self.flag), self.record.word(control::ABORT));
        if flag.load(Relaxed) == 0 {
            return None;
        }
        let aborted = aborted();
        if aborted.is_none() {
            flag.store(0, Relaxed);
        }
        aborted
    }

    pub fn capture_output(&self, lines: mpsc::Sender<String>) {
        *lock(&self.capture) = Some(lines);
    }

    pub fn panic(&self) -> Option<Panic> {
        let word = |index| self.record.word(index).load(Acquire);
        (word(control::PANICKED) != 0).then(|| {
            let [line, block, warp] = [0, 1, 2].map(|offset| word(control::PANIC + offset));
            let mut words = (control::PANIC + 3..control::LOG).map(word);
            Panic {
                file: render::text(&mut words),
                line,
                block,
                warp,
                message: render::message(&mut words),
                seed: None,
            }
        })
    }

    /// Passes on the lines that are whole, up to one lap of the log.
    pub fn drain_log(&self) {
        let read = self.record.word(control::LOG_READ);
        let word = |at: u32| self.record.word(control::LOG + at % control::LOG_LEN);
        if word(read.load(Acquire)).load(Acquire) == 0 && !self.is_draining.load(Acquire) {
            return;
        }
        let capture = lock(&self.capture);
        self.is_draining.store(true, Release);
        let first = read.load(Relaxed);
        let mut start = first;
        while start.wrapping_sub(first) < control::LOG_LEN
            && let len @ 1.. = word(start).load(Acquire)
        {
            let words: Vec<_> =
                (0..len).map(|offset| word(start.wrapping_add(offset)).swap(0, Release)).collect();
            start = start.wrapping_add(len);
            read.store(start, Release);
            print(&capture, render::message(&mut words.into_iter().skip(1)));
        }
        self.is_draining.store(false, Release);
    }
}

fn print(capture: &Option<mpsc::Sender<String>>, line: String) {
    let uncaptured = match capture {
        Some(capture) => capture.send(line).err().map(|error| error.0),
        None => Some(line),
    };
    // With standard output closed there is nobody to tell.
    uncaptured.into_iter().for_each(|line| _ = writeln!(std::io::stdout(), "{line}"));
}

fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}
