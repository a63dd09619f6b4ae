//! The threads of a plain kernel. They cannot wait for each other, so those of a block run one by one.

use crate::machine;
use gpu_executor_abi::Coordinate;

pub fn each(f: impl Fn()) {
    let threads = machine::with(|machine| {
        let mut threads: Vec<_> = (0..machine.grid.shape.threads.iter().product()).collect();
        machine.random.shuffle(&mut threads);
        threads
    });
    for thread in threads {
        machine::with(|machine| {
            machine.warp().thread = Some(thread);
            machine.spin.progress();
        });
        f();
        assert!(!machine::with(|machine| machine.warp().exposes()));
    }
}

#[track_caller]
pub fn only_in_plain_kernels() {
    let is_plain = machine::with(|machine| machine.warp().thread.is_some());
    assert!(is_plain, "a task asked for a thread's index, which would steer each lane another way");
}

pub fn coordinate(which: Coordinate, axis: usize) -> u32 {
    let shape = machine::with(|machine| machine.grid.shape);
    let along = |number: u32, sizes: [u32; 3]| number / sizes[..axis].iter().product::<u32>() % sizes[axis];
    match which {
        Coordinate::Thread => along(number_in_block(), shape.threads),
        Coordinate::Block => along(block_number(), shape.blocks),
        Coordinate::Threads => shape.threads[axis],
        Coordinate::Blocks => shape.blocks[axis],
    }
}

pub use super::block::block as block_number;

pub fn number_in_block() -> u32 {
    machine::with(|machine| machine.warp().thread).unwrap_or(0)
}
