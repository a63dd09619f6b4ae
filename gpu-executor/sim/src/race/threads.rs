//! Races between the threads of a plain kernel, which only their barriers order.

use std::panic::Location;

/// What the threads have done to one byte.
#[derive(Clone, Default)]
pub struct Accesses {
    write: Option<Access>,
    /// Of two threads, so that one of them is not the writer.
    reads: [Option<Access>; 2],
}

#[derive(Clone, Copy)]
pub struct Access {
    pub thread: u32,
    /// How many barriers came before it.
    pub barriers: u64,
    pub writes: bool,
    pub at: &'static Location<'static>,
}

impl Accesses {
    /// Notes one in the block with this `index`.
    pub fn check(&mut self, index: u32, access: Access, changes: bool) -> Result<(), String> {
        let Self { write, reads } = self;
        let line = |Access { thread, writes, at, .. }: Access| {
            let action = if writes { "writes" } else { "reads" };
            format!("\n  block {index}, thread {thread} {action} it at {}:{}", at.file(), at.line())
        };
        let races = |earlier: &Access| earlier.barriers == access.barriers && earlier.thread != access.thread;
        let earlier = match (access.writes, *write) {
            (false, None) => {
                return Err(format!(
                    "a shared array is read before anything was written there{}",
                    line(access)
                ));
            }
            (false, Some(write)) => Some(write).filter(races),
            // Threads may all write the same.
            (true, write) => {
                write.filter(|_| changes).into_iter().chain(reads.iter().flatten().copied()).find(races)
            }
        };
        if let Some(earlier) = earlier {
            return Err(format!(
                "a shared array is accessed twice with no barrier between{}{}",
                line(earlier),
                line(access)
            ));
        }
        match access.writes {
            true => *write = Some(access),
            false => reads[usize::from(reads[0].as_ref().is_some_and(races))] = Some(access),
        }
        Ok(())
    }
}
