//! The copy engine. A load lands at a random later time. A store reads shared memory, and then writes
//! global memory, each as late as it may.

use core::ops::Range;
use std::vec::Vec;

use super::machine::{self, Machine};
use super::mbarrier;
use crate::abi::TensorMap;
use crate::arch::{BOX_BYTES, BOX_ROWS, BOX_WIDTH, swizzle};

/// A box of a matrix, and its place in shared memory.
pub struct Store {
    shared: u32,
    map: TensorMap,
    row: u32,
    column: u32,
}

pub struct Load {
    place: Store,
    pub(super) block: usize,
    barrier: u32,
}

impl Store {
    unsafe fn new(shared: u32, map: u64, row: u32, column: u32) -> Self {
        assert!(shared.is_multiple_of(1024), "a swizzled box must be aligned to 1024 bytes");
        // SAFETY: the caller promises a tensor map, and the simulator's are of this type.
        Self { shared, map: unsafe { (map as *const TensorMap).read() }, row, column }
    }

    fn range(&self) -> Range<usize> {
        self.shared as usize..(self.shared + BOX_BYTES) as usize
    }

    /// For each 16-byte unit that starts inside the matrix: its offset in the box, its address, and how
    /// many of its bytes are inside.
    fn units(&self) -> impl Iterator<Item = (usize, *mut u8, usize)> {
        let map = self.map;
        let start = u64::from(self.column) * u64::from(map.element_bytes);
        let width = (u64::from(map.columns) * u64::from(map.element_bytes)).saturating_sub(start);
        let width = width.min(BOX_WIDTH.into()) as u32;
        (0..map.rows.saturating_sub(self.row).min(BOX_ROWS)).flat_map(move |row| {
            let address = map.address + u64::from(self.row + row) * map.stride_bytes + start;
            (0..width).step_by(16).map(move |byte| {
                let address = (address + u64::from(byte)) as *mut u8;
                (swizzle(row, byte) as usize, address, (width - byte).min(16) as usize)
            })
        })
    }
}

pub unsafe fn load(to: u32, map: u64, row: u32, column: u32, barrier: u32) {
    // SAFETY: the caller's promise.
    let place = unsafe { Store::new(to, map, row, column) };
    machine::change(|machine| {
        // Until it lands the box holds anything, so a reader that is early, or late, gets NaN.
        machine.block().shared[place.range()].fill(0xff);
        machine.loads.push(Load { place, block: machine.current.0, barrier });
    });
}

pub unsafe fn load_unit(to: u32, address: u64, bytes: Option<u32>) {
    machine::with(|machine| {
        let unit = &mut machine.block().shared[to as usize..][..16];
        unit.fill(0);
        // SAFETY: the caller's promise.
        unsafe {
            (address as *const u8).copy_to_nonoverlapping(unit.as_mut_ptr(), bytes.unwrap_or(16) as usize)
        };
    });
}

pub fn wait_units() {
    machine::maybe_switch();
}

pub fn hold_for_units(_barrier: u32) {}

/// Lands one load, if any is in flight.
pub(super) fn land_one(machine: &mut Machine) -> bool {
    if machine.loads.is_empty() {
        return false;
    }
    let Load { place, block, barrier } =
        machine.loads.swap_remove(machine.random.usize(..machine.loads.len()));
    machine.current.0 = block;
    let bytes = &mut machine.block().shared[place.range()];
    bytes.fill(0);
    for (offset, address, len) in place.units() {
        // SAFETY: these bytes are inside the matrix, which the caller of `load` keeps allocated.
        unsafe { address.copy_to_nonoverlapping(bytes[offset..][..len].as_mut_ptr(), len) };
    }
    mbarrier::deliver(machine, barrier, BOX_BYTES);
    machine.changes += 1;
    true
}

pub unsafe fn store(from: u32, map: u64, row: u32, column: u32) {
    // SAFETY: the caller's promise.
    let store = unsafe { Store::new(from, map, row, column) };
    machine::with(|machine| machine.warp().stores.open.push(store));
}

pub unsafe fn acquire_map(_map: u64) {}

pub fn commit_stores() {
    machine::with(|machine| machine.warp().stores.commit());
}

pub fn wait_stores_read<const PENDING: usize>() {
    machine::maybe_switch();
    machine::with(|machine| {
        for store in machine.warp().stores.take_older(PENDING) {
            let bytes = Vec::from(&machine.block().shared[store.range()]);
            machine.warp().writes.push((store, bytes));
        }
    });
}

pub fn wait_stores() {
    wait_stores_read::<0>();
    for (store, bytes) in machine::with(|machine| core::mem::take(&mut machine.warp().writes)) {
        for (offset, address, _) in store.units() {
            // SAFETY: the caller of `store` promises that whole units belong to the matrix.
            unsafe { address.copy_from_nonoverlapping(bytes[offset..][..16].as_ptr(), 16) };
        }
    }
}

pub fn fence_shared() {}

pub fn fence_global() {}
