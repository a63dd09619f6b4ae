//! TMA. A load lands at a random later time. A store reads shared memory, and then writes
//! global memory, each as late as it may.

use std::iter::once;
use std::ops::Range;

use super::{mbarrier, shared};
use crate::bounds;
use crate::in_flight::{Cargo, Load, Store, Unit};
use crate::machine::{self, Machine};
use crate::race::{Issue, Space, Use};
use gpu_executor_abi::{BOX_BYTES, BOX_WIDTH, Corner, TensorMap, swizzle};

impl Store {
    unsafe fn new(shared: u32, map: u64, Corner { plane, row, column }: Corner) -> Self {
        assert!(shared.is_multiple_of(1024), "a swizzled box must be aligned to 1024 bytes");
        bounds::check(map, size_of::<TensorMap>() as u64, false);
        // SAFETY: the caller promises a tensor map, and the simulator's are of this type.
        let mut map = unsafe { (map as *const TensorMap).read() };
        assert!(
            column.wrapping_mul(map.element_bytes).is_multiple_of(16),
            "a box must start at a multiple of 16 bytes"
        );
        assert!(
            map.planes.is_some() == plane.is_some(),
            "a tensor map was used with the wrong number of axes"
        );
        for ((len, bytes), index) in map.planes.into_iter().flatten().zip(plane.into_iter().flatten()) {
            match index < len {
                true => map.address += u64::from(index) * bytes,
                false => map.rows = 0,
            }
        }
        Self { shared, map, row, column, issue: None }
    }

    fn bytes(&self) -> u32 {
        self.map.box_rows * BOX_WIDTH
    }

    fn range(&self) -> Range<usize> {
        self.shared as usize..(self.shared + self.bytes()) as usize
    }

    fn span(&self) -> Range<u64> {
        shared::span(self.shared, self.bytes() as usize)
    }

    /// The addresses of what each row has inside the matrix.
    fn rows(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let (map, top) = (self.map, self.row);
        let start = u64::from(self.column) * u64::from(map.element_bytes);
        let width = (u64::from(map.columns) * u64::from(map.element_bytes)).saturating_sub(start);
        (0..map.rows.saturating_sub(top).min(map.box_rows)).map(move |row| {
            let address = map.address + u64::from(top + row) * map.stride_bytes + start;
            address..address + width.min(BOX_WIDTH.into())
        })
    }

    fn check_bounds(&self, writes: bool) {
        self.rows().for_each(|row| bounds::check(row.start, row.end - row.start, writes));
    }

    /// For each 16-byte unit that starts inside the matrix: its offset in the box, its address, and how
    /// many of its bytes are inside.
    fn units(&self) -> impl Iterator<Item = (usize, *mut u8, usize)> {
        self.rows().zip(0..).flat_map(|(Range { start, end }, row)| {
            (start..end).step_by(16).map(move |address| {
                (
                    swizzle(row, (address - start) as u32) as usize,
                    address as *mut u8,
                    (end - address).min(16) as usize,
                )
            })
        })
    }
}

pub unsafe fn load(to: u32, map: u64, corner: Corner, _: Option<bool>, barrier: u32) {
    // SAFETY: the caller's promise.
    unsafe { load_box(to, map, corner, barrier, false) }
}

pub(crate) unsafe fn load_box(to: u32, map: u64, corner: Corner, barrier: u32, for_both: bool) {
    // SAFETY: the caller's promise.
    let mut place = unsafe { Store::new(to, map, corner) };
    place.check_bounds(false);
    machine::change(|machine| {
        place.issue = issue_load(machine, place.rows(), place.span(), barrier);
        if for_both {
            machine.check(|races| races.copy_to_partner(place.span()));
            machine::in_partner(machine, |machine| {
                launch(machine, Cargo::Box(place.clone()), place.range(), barrier)
            });
        }
        let range = place.range();
        launch(machine, Cargo::Box(place), range, barrier);
    });
}

pub unsafe fn load_run(to: u32, address: u64, (bytes, _): (u32, bool), barrier: u32) {
    assert!((u64::from(to | bytes) | address).is_multiple_of(16), "a bulk copy must be aligned to 16 bytes");
    bounds::check(address, bytes.into(), false);
    let from = address..address + u64::from(bytes);
    machine::change(|machine| {
        let issue = issue_load(machine, once(from.clone()), shared::span(to, bytes as usize), barrier);
        launch(machine, Cargo::Run(from, to, issue), to as usize..(to + bytes) as usize, barrier);
    });
}

pub unsafe fn load_eight_runs<const PITCH: u32>(
    to: u32,
    (address, stride): (u64, u64),
    run: (u32, bool),
    barrier: u32,
) {
    for row in 0..8 {
        // SAFETY: the caller's promise.
        unsafe { load_run(to + row * PITCH, address + u64::from(row) * stride, run, barrier) };
    }
}

fn issue_load(
    machine: &mut Machine,
    from: impl Iterator<Item = Range<u64>>,
    to: Range<u64>,
    barrier: u32,
) -> Option<Issue> {
    machine.check(|races| {
        let issue = races.issue();
        races.fetch(&issue, Space::Global, from);
        races.fetch(&issue, Space::Shared, once(shared::span(barrier, 8)));
        races.access(Space::Shared, to, Use::Copying, false);
        issue
    })
}

fn launch(machine: &mut Machine, cargo: Cargo, to: Range<usize>, barrier: u32) {
    // Until it lands the place holds anything, so a reader that is early, or late, gets NaN.
    if machine.options.shuffles {
        machine.block().shared[to].fill(0xff);
    }
    machine.loads.push(Load { cargo, block: machine.current.0, barrier });
}

pub unsafe fn load_unit(to: u32, address: u64, bytes: Option<u32>) {
    let (mut unit, len) = ([0; 16], bytes.unwrap_or(16));
    bounds::check(address, len.into(), false);
    // SAFETY: the caller's promise.
    unsafe { (address as *const u8).copy_to_nonoverlapping(unit.as_mut_ptr(), len as usize) };
    machine::with(|machine| {
        machine.check(|races| {
            races.access(Space::Global, address..address + u64::from(len), Use::Read, false);
            races.access(Space::Shared, shared::span(to, 16), Use::Copying, false);
        });
        *shared::bytes(machine, to) = [0xff; 16];
        machine.warp().units.push(Unit(to, unit));
    });
}

pub fn advance(address: u64, step: u64) -> u64 {
    address.wrapping_add(step)
}

pub fn wait_units() {
    machine::maybe_switch();
    machine::with(|machine| {
        let (units, issue) =
            (std::mem::take(&mut machine.warp().units), machine.check(|races| races.issue()));
        land_units(machine, &units, issue);
    });
}

pub fn hold_for_units(barrier: u32) {
    machine::change(|machine| {
        let cargo =
            Cargo::Units(std::mem::take(&mut machine.warp().units), machine.check(|races| races.issue()));
        // Like a box, as far as the barrier can tell.
        mbarrier::expect(machine, barrier, BOX_BYTES as i32);
        machine.loads.push(Load { cargo, block: machine.current.0, barrier });
    });
}

/// They count as their lanes' own writes, which TMA sees only after a fence.
fn land_units(machine: &mut Machine, units: &[Unit], issue: Option<Issue>) {
    units.iter().for_each(|Unit(to, bytes)| *shared::bytes(machine, *to) = *bytes);
    let spans = units.iter().map(|Unit(to, _)| shared::span(*to, 16));
    issue.and_then(|issue| machine.check(|races| races.land(&issue, Space::Shared, spans, Use::Write)));
}

/// Lands one load, if any is in flight.
pub(crate) fn land_one(machine: &mut Machine) -> bool {
    if machine.loads.is_empty() {
        return false;
    }
    let Load { cargo, block, barrier } =
        machine.loads.swap_remove(machine.random.usize(..machine.loads.len()));
    machine.current = (block, 0);
    let bytes = match cargo {
        Cargo::Units(units, issue) => {
            let landing = issue.and_then(|issue| machine.check(|races| races.deliver(&issue, barrier)));
            land_units(machine, &units, landing);
            BOX_BYTES
        }
        Cargo::Box(place) => {
            let bytes = &mut machine.block().shared[place.range()];
            bytes.fill(0);
            for (offset, address, len) in place.units() {
                // SAFETY: these bytes are inside the matrix, which the caller of `load` keeps allocated.
                unsafe { address.copy_to_nonoverlapping(bytes[offset..][..len].as_mut_ptr(), len) };
            }
            note_landing(machine, place.issue.as_ref(), place.span(), barrier);
            place.bytes()
        }
        Cargo::Run(from, to, issue) => {
            let len = (from.end - from.start) as usize;
            let bytes = &mut machine.block().shared[to as usize..][..len];
            // SAFETY: the caller of `load_run` keeps these bytes allocated.
            unsafe { (from.start as *const u8).copy_to_nonoverlapping(bytes.as_mut_ptr(), len) };
            note_landing(machine, issue.as_ref(), shared::span(to, len), barrier);
            len as u32
        }
    };
    mbarrier::expect(machine, barrier, -(bytes as i32));
    machine.changes += 1;
    true
}

fn note_landing(machine: &mut Machine, issue: Option<&Issue>, span: Range<u64>, barrier: u32) {
    let Some(issue) = issue else { return };
    machine.check(|races| {
        let landing = races.deliver(issue, barrier);
        races.land(&landing, Space::Shared, once(span), Use::Copied);
    });
}

pub unsafe fn store(from: u32, map: u64, corner: Corner) {
    assert!((corner.row | corner.column).cast_signed() >= 0, "TMA cannot store to a negative coordinate");
    // SAFETY: the caller's promise.
    let mut store = unsafe { Store::new(from, map, corner) };
    store.check_bounds(true);
    machine::with(|machine| {
        store.issue = machine.check(|races| {
            store.rows().for_each(|bytes| races.access(Space::Global, bytes, Use::Copying, false));
            races.issue()
        });
        machine.warp().stores.open.push(store);
    });
}

pub unsafe fn acquire_map(_map: u64) {}

pub fn commit_stores() {
    machine::with(|machine| machine.warp().stores.commit());
}

pub fn wait_stores_read<const PENDING: usize>() {
    machine::maybe_switch();
    machine::with(|machine| {
        for store in machine.warp().stores.take_older(PENDING) {
            if let Some(issue) = &store.issue {
                machine.check(|races| races.fetch(issue, Space::Shared, once(store.span())));
            }
            let bytes = Vec::from(&machine.block().shared[store.range()]);
            machine.warp().writes.push((store, bytes));
        }
    });
}

pub fn wait_stores() {
    wait_stores_read::<0>();
    for (store, bytes) in machine::with(|machine| std::mem::take(&mut machine.warp().writes)) {
        for (offset, address, _) in store.units() {
            // SAFETY: the caller of `store` promises that whole units belong to the matrix.
            unsafe { address.copy_from_nonoverlapping(bytes[offset..][..16].as_ptr(), 16) };
        }
        // From now on it is as if this warp had written it: to release, and to fence for other copies.
        machine::with(|machine| {
            machine.check(|races| {
                let now = races.issue();
                races.land(&now, Space::Global, store.rows(), Use::Write);
            })
        });
    }
}

pub use wait_stores as leave_stores;

pub fn fence_shared() {
    machine::with(|machine| machine.check(|races| races.fence_proxy(Space::Shared)));
}

pub fn fence_global() {
    machine::with(|machine| machine.check(|races| races.fence_proxy(Space::Global)));
}

#[inline]
pub fn locate_map(map: u64) -> u64 {
    map
}
