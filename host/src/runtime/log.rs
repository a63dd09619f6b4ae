//! The ring through which kernels print.

use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, mpsc};

use gpu_executor_abi::{log, render};

use crate::Result;
use crate::driver::{Heap, Memory, Place};
use crate::sync::lock;

pub struct Log {
    pub record: Memory,
    /// The bus has no atomics, so the blocks share out the ring through a word of device memory.
    pub cursor: Memory,
    /// Where printed lines go instead of standard output. Whoever reads the ring holds this.
    capture: Mutex<Option<mpsc::Sender<String>>>,
    /// Whether lines are on their way there, which somebody who finds the ring empty must wait for.
    is_draining: AtomicBool,
}

impl Log {
    pub fn new(heap: &Arc<Heap>) -> Result<Self> {
        let (mut record, cursor) = (heap.allocate(log::LEN as usize * 4, Place::Mapped)?, heap.zeroed(4)?);
        record.clear();
        record.pair(log::CURSOR).store(cursor.address(), Relaxed);
        Ok(Self { record, cursor, capture: Mutex::default(), is_draining: AtomicBool::new(false) })
    }

    pub fn capture_output(&self, lines: mpsc::Sender<String>) {
        *lock(&self.capture) = Some(lines);
    }

    /// Passes on the lines that are whole, up to one lap of the log.
    pub fn drain(&self) {
        let read = self.record.word(log::READ);
        let word = |at: u32| self.record.word(log::RING + at % log::RING_LEN);
        if word(read.load(Acquire)).load(Acquire) == 0 && !self.is_draining.load(Acquire) {
            return;
        }
        let capture = lock(&self.capture);
        self.is_draining.store(true, Release);
        let first = read.load(Relaxed);
        let mut start = first;
        while start.wrapping_sub(first) < log::RING_LEN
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
