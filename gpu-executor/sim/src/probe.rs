//! Probes, which write here what `gpu-executor-ptx` has them write on a GPU. The tables are always kept.

use std::panic::Location;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::machine::{self, Machine};
use crate::tables::{Cursor, WarpState, epoch};
use gpu_executor_abi::probe::{CHUNK, Kind, NO_TASK, Record, slot};

pub fn probe<const SLOT: u32, const LOGGED: bool>(record: Record) {
    // What the destructors of a failed kernel do must not hide what went wrong.
    if !std::thread::panicking() {
        machine::with(|machine| write(machine, SLOT, LOGGED, record));
    }
}

#[track_caller]
pub fn note_caller() {
    let at = Location::caller();
    machine::with(|machine| {
        machine.check(|races| races.note(Record::new(Kind::Await, at.file(), at.line(), (0, 0))))
    });
}

pub fn stay_joined() {}

pub fn depth() -> u32 {
    machine::with(|machine| machine.warp().cursor.detail)
}

/// Here a deadline stops all warps at once.
pub fn protect_to_end() {}

pub fn protect<const ON: bool>() {
    // Or warps that take turns at it would never all be out of it.
    if ON && machine::with(|machine| machine.is_overdue()) && !std::thread::panicking() {
        machine::pause(machine::Pause::Exit);
    }
    machine::with(|machine| {
        machine.protected = if ON { machine.protected + 1 } else { machine.protected - 1 }
    });
}

pub(crate) fn begin(machine: &mut Machine) {
    let (block, warp) = (machine.block().index, machine.current.1 as u32);
    let object = u64::from(machine.grid.probes.kernel) << 32 | u64::from(block);
    let begin = Record { text: machine.options.seed, ..Record::new(Kind::Begin, "", 0, (object, warp)) };
    machine.warp().cursor = Cursor { task: NO_TASK, detail: slot::DETAIL, ..Cursor::default() };
    if machine.grid.has_roles {
        set_table(machine, Some(WarpState { begin, records: vec![Record::default(); slot::COUNT as usize] }));
    }
    log(machine, begin);
}

pub(crate) fn end(machine: &mut Machine) {
    set_table(machine, None);
    log(machine, Record::new(Kind::End, "", 0, (0, 0)));
}

fn table_index(machine: &Machine) -> usize {
    machine.current.0 * machine.grid.warps as usize + machine.current.1
}

fn set_table(machine: &Machine, state: Option<WarpState>) {
    let (mut tables, index) = (machine.options.tables.lock(), table_index(machine));
    if tables.len() <= index {
        tables.resize(index + 1, None);
    }
    tables[index] = state;
}

fn write(machine: &mut Machine, place: u32, is_logged: bool, mut record: Record) {
    let cursor = &mut machine.warp().cursor;
    if place == slot::NAME || place == slot::RESUME {
        (cursor.task, cursor.detail) = (record.value, slot::DETAIL);
    }
    let index = match place {
        slot::NONE => place,
        slot::HOLD => slot::hold(record.object, cursor.task),
        slot::REWIND => {
            cursor.detail = record.value;
            cursor.task * slot::PER_TASK + record.value.min(slot::PER_TASK - 1)
        }
        slot::ROLE => {
            cursor.role += 1;
            (slot::ROLE + cursor.role).min(slot::COUNT) - 1
        }
        slot::DETAIL => {
            let detail = cursor.detail.min(slot::PER_TASK - 1);
            cursor.detail = detail + 1;
            cursor.task * slot::PER_TASK + detail
        }
        _ => cursor.task * slot::PER_TASK + place,
    };
    cursor.count += 1;
    (record.time, record.tag) = (cursor.count, record.tag | cursor.task << Record::TASK);

    if let Some(Some(table)) = machine.options.tables.lock().get_mut(table_index(machine))
        && let Some(slot) = table.records.get_mut(index as usize)
    {
        *slot = record;
    }
    if record.kind() == Kind::Start {
        machine.spin.progress();
    }
    machine.check(|races| races.note(record));
    if is_logged {
        log(machine, record);
    }
}

fn log(machine: &mut Machine, record: Record) {
    let probes = machine.grid.probes;
    if probes.log == 0 || machine.block().index >= probes.blocks {
        return;
    }
    let (cursor, time) = (&mut machine.warp().cursor, epoch().elapsed().as_nanos() as u64);
    let append = |record: Record, next: &mut u32| {
        // Only this warp has its chunk. On a GPU all write to the one for what does not fit, and here none does.
        if *next / CHUNK < probes.chunks {
            // SAFETY: the record lies in the log, which the launch keeps.
            unsafe { (probes.log as *mut Record).add(*next as usize).write(Record { time, ..record }) };
        }
        *next += 1;
    };
    if cursor.next.is_multiple_of(CHUNK) {
        // SAFETY: the log starts with this word, which is only accessed atomically while kernels run.
        let asked = unsafe { AtomicU32::from_ptr(probes.log as *mut u32) }.fetch_add(1, Relaxed);
        cursor.next = asked.saturating_add(1).min(probes.chunks) * CHUNK;
        match cursor.first {
            0 => cursor.first = cursor.next,
            first => append(Record::new(Kind::Chunk, "", 0, (0, first)), &mut cursor.next),
        }
    }
    append(record, &mut cursor.next);
}
