//! The race checks, on programs of bare instructions: safe code cannot make most of these mistakes. Each program is
//! right as it stands, and is run again with one instruction left out.

use std::boxed::Box;
use std::string::String;
use std::vec;

use gpu_executor_abi::{Shape, TensorMap};
use gpu_executor_sim::{Failure, Grid, Lent, Options, run};

use super::{copy, global, idle, mbarrier, shared, sync_block, wgmma};
use crate::raw::Words;
use crate::raw::arch::wgmma::Registers;
use crate::raw::arch::{self, BOX_BYTES, Corner, Format, Lanes, Multiply, Update};

const FULL: u32 = 0;
const EMPTY: u32 = 8;
const ORIGIN: Corner = Corner { plane: None, row: 0, column: 0 };
const TILE: u32 = 1024;

/// Runs on two warps: of one block, or of two. The program is given its warp's number, and a box's tensor map.
fn simulate(blocks: u32, seed: u64, program: impl Fn(u32, u64) + 'static) -> Result<(), Failure> {
    let mut matrix = vec![0u32; BOX_BYTES as usize / 4 + 1];
    let map = Box::new(TensorMap {
        planes: None,
        address: matrix.as_mut_ptr() as u64,
        stride_bytes: 128,
        rows: 64,
        columns: 32,
        element_bytes: 4,
        box_rows: 64,
    });
    let grid = Grid {
        shape: Shape { blocks: [blocks, 1, 1], threads: [64 / blocks, 1, 1] },
        warps: 2 / blocks,
        has_roles: true,
        paired: false,
        shared_bytes: TILE + BOX_BYTES,
        control: 0,
        probes: Default::default(),
    };
    let lent = std::sync::Arc::new(Lent::default());
    // SAFETY: these programs keep to their own memory.
    unsafe { lent.add(1..u64::MAX, true) };
    let (options, map) = (
        Options {
            seed,
            resident: 2,
            checks: true,
            shuffles: true,
            portable: false,
            tables: Default::default(),
            lent,
        },
        &raw const *map as u64,
    );
    run(grid, options, &[], move || program(arch::warp() + arch::block(), map))
}

/// `program` is told whether to be right. If it is not, every seed must find that, and some with these words.
fn check(blocks: u32, words: &str, program: fn(bool, u32, u64)) {
    let mut reports = String::new();
    for seed in 0..32 {
        assert_eq!(simulate(blocks, seed, move |warp, map| program(true, warp, map)), Ok(()));
        match simulate(blocks, seed, move |warp, map| program(false, warp, map)) {
            Err(Failure::Race(report)) => reports += &report,
            other => panic!("seed {seed} gave {other:?}"),
        }
    }
    assert!(reports.contains(words), "{reports}");
}

fn set_up(warp: u32) {
    if warp == 0 {
        mbarrier::init(FULL, 1);
        mbarrier::init(EMPTY, 1);
        copy::fence_shared();
    }
    sync_block();
}

fn wait(barrier: u32, parity: u32) {
    while !mbarrier::try_wait(barrier, parity) {
        idle(0);
    }
}

fn load(map: u64) {
    // SAFETY: the map and its matrix outlast the run.
    unsafe { copy::load(TILE, map, ORIGIN, None, FULL) };
    mbarrier::arrive_expect(FULL, BOX_BYTES);
}

fn fill_by_lanes() {
    (TILE..TILE + BOX_BYTES).step_by(4).for_each(|address| shared::store(address, 0));
}

/// The matrix, and a flag after it.
fn words(map: u64) -> Words {
    // SAFETY: `simulate` made that many, and they outlast the run.
    unsafe { Words::new((*(map as *const TensorMap)).address, BOX_BYTES / 4 + 1) }
}

struct Plainly;

impl Multiply for Plainly {
    const IS_FIRST: bool = false;
    const FORMAT: Format = Format::Bf16;
    const A_TRANSPOSED: bool = false;
    const B_TRANSPOSED: bool = false;
}

fn start_multiply() {
    let descriptor = u64::from(TILE / 16) | 64 << 32;
    let step = arch::Step { index: 0, first: [descriptor; 2] };
    wgmma::Sums::new(<[Lanes<f32>; 32]>::zeroed()).multiply::<Plainly>(descriptor, descriptor, step);
    wgmma::commit();
}

#[test]
fn a_stage_is_read_before_its_copy_lands() {
    check(1, "is read before its copy has landed", |is_right, warp, map| {
        set_up(warp);
        if warp == 0 {
            load(map);
            return wait(FULL, 0);
        }
        if is_right {
            wait(FULL, 0);
        }
        shared::load(TILE);
    });
}

#[test]
fn a_stage_is_read_after_the_issue_of_its_copy_and_no_more() {
    check(1, "is read with no wait for its copy", |is_right, warp, map| {
        set_up(warp);
        if warp == 0 {
            load(map);
        }
        sync_block();
        // Landed by now, as it happens, but this look orders nothing.
        while !mbarrier::test_wait_if(true, FULL, 0) {
            idle(0);
        }
        if is_right {
            wait(FULL, 0);
        }
        shared::load(TILE);
    });
}

#[test]
fn lanes_read_units_that_they_have_not_waited_for() {
    check(2, "is read before its copy has landed", |is_right, _, map| {
        // SAFETY: the matrix has 16 bytes, and outlasts the run.
        unsafe { copy::load_unit(TILE, words(map).offset(0), None) };
        if is_right {
            copy::wait_units();
        }
        shared::load(TILE);
    });
}

#[test]
fn a_stage_is_refilled_while_the_tensor_cores_read_it() {
    check(1, "is refilled while in use", |is_right, warp, map| {
        set_up(warp);
        if warp == 0 {
            load(map);
            wait(EMPTY, 0);
            load(map);
            return wait(FULL, 1);
        }
        wait(FULL, 0);
        start_multiply();
        if is_right {
            wgmma::wait::<0>();
        }
        mbarrier::arrive(EMPTY);
        wgmma::wait::<0>();
    });
}

#[test]
fn the_tensor_cores_read_what_lanes_wrote_with_no_fence() {
    check(1, "lacks a proxy fence", |is_right, warp, _| {
        if warp == 0 {
            fill_by_lanes();
            is_right.then(copy::fence_shared);
        }
        sync_block();
        start_multiply();
        wgmma::wait::<0>();
    });
}

#[test]
fn a_fence_before_the_write_is_no_fence() {
    check(1, "lacks a proxy fence", |is_right, warp, map| {
        if warp == 0 {
            copy::fence_shared();
            fill_by_lanes();
            is_right.then(copy::fence_shared);
            // SAFETY: the map and its matrix outlast the run.
            unsafe { copy::store(TILE, map, ORIGIN) };
            copy::commit_stores();
            copy::wait_stores();
        }
    });
}

#[test]
fn a_copy_reads_what_another_block_wrote_with_no_fence() {
    check(2, "lacks a proxy fence", |is_right, block, map| {
        let (words, flag) = (words(map), BOX_BYTES / 4);
        if block == 0 {
            words.store(0, 1);
            return words.release(flag, 1);
        }
        set_up(0);
        while words.acquire(flag) == 0 {
            idle(0);
        }
        is_right.then(copy::fence_global);
        load(map);
        wait(FULL, 0);
    });
}

#[test]
fn blocks_pass_data_with_a_flag_that_releases_nothing() {
    check(2, "is accessed twice with no ordering", |is_right, block, map| {
        let (words, flag) = (words(map), BOX_BYTES / 4);
        if block == 0 {
            words.store(0, 1);
            is_right.then(global::fence);
            words.update(flag, Update::Add, 1);
            return;
        }
        while words.acquire(flag) == 0 {
            idle(0);
        }
        words.field(0);
    });
}

#[test]
fn warps_pass_data_with_a_flag_that_releases_nothing() {
    check(1, "is accessed twice with no ordering", |is_right, warp, _| {
        shared::store(FULL, 0);
        sync_block();
        if warp == 0 {
            shared::store(TILE, 1);
            return if is_right { shared::add_once(FULL, 1) } else { shared::count_once(FULL) };
        }
        while shared::load_acquire(FULL) == 0 {
            idle(0);
        }
        shared::load(TILE);
    });
}

#[test]
fn shared_memory_is_read_before_it_is_written() {
    check(2, "is read before anything was written there", |is_right, _, _| {
        shared::store(if is_right { TILE } else { TILE + 4 }, 1);
        shared::load(TILE);
    });
}

#[test]
fn shared_memory_is_written_past_its_end() {
    check(2, "is outside the kernel's shared memory", |is_right, _, _| {
        shared::store(TILE + BOX_BYTES - if is_right { 4 } else { 0 }, 1);
    });
}
