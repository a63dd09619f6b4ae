//! The threads of a plain kernel. Those of a block run one by one, in a random order, from each barrier to the next.

use std::panic::Location;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use gpu_executor_abi::Coordinate;

use crate::Failure;
use crate::machine::{self, Pause, STACK_BYTES};

type Running = Coroutine<(), Pause, ()>;

pub fn each(f: impl Fn()) {
    // SAFETY: every coroutine that has it is dropped before this returns.
    let f = unsafe { std::mem::transmute::<&dyn Fn(), &'static dyn Fn()>(&f) };
    let count = machine::with(|machine| machine.grid.shape.threads.iter().product());
    let mut threads: Vec<(u32, Option<Running>)> = (0..count).map(|number| (number, None)).collect();
    loop {
        machine::with(|machine| machine.random.shuffle(&mut threads));
        let stops: Vec<_> =
            threads.iter_mut().map(|(number, running)| (*number, advance(*number, running, f))).collect();
        let Some(&(first, Some(barrier))) = stops.iter().find(|(_, stop)| stop.is_some()) else { return };
        if let Some((other, stop)) = stops.iter().find(|(_, stop)| *stop != Some(barrier)) {
            let place = |at: &Location| format!("waits at {}:{}", at.file(), at.line());
            let (block, elsewhere) = (block_number(), stop.map_or("has ended".into(), place));
            let lines = format!(
                "block {block}, thread {first} {}\n  block {block}, thread {other} {elsewhere}",
                place(barrier)
            );
            machine::with(|machine| {
                machine.failure = Some(Failure::Race(format!("threads diverge at a barrier\n  {lines}")))
            });
            return machine::pause(Pause::Switch);
        }
        machine::with(|machine| machine.block().barriers[0].generation += 1);
    }
}

/// Runs a thread to its end, or to the barrier that it gives.
fn advance(
    number: u32,
    running: &mut Option<Running>,
    f: &'static dyn Fn(),
) -> Option<&'static Location<'static>> {
    let own = machine::with(|machine| {
        machine.warp().thread = Some(number);
        machine.spin.progress();
        machine.warp().yielder
    });
    let mut coroutine = running.take().unwrap_or_else(|| start(f));
    loop {
        let stop = coroutine.resume(());
        let barrier = machine::with(|machine| {
            machine.warp().yielder = own;
            machine.warp().barrier.take()
        });
        match stop {
            CoroutineResult::Yield(_) if barrier.is_some() => *running = Some(coroutine),
            CoroutineResult::Yield(why) => {
                machine::pause(why);
                continue;
            }
            CoroutineResult::Return(()) => assert!(!machine::with(|machine| {
                machine.spare_stacks.push(coroutine.into_stack());
                machine.warp().exposes(Some(number))
            })),
        }
        return barrier;
    }
}

fn start(f: &'static dyn Fn()) -> Running {
    let stack = machine::with(|machine| machine.spare_stacks.pop())
        .map_or_else(|| DefaultStack::new(STACK_BYTES), Ok);
    Coroutine::with_stack(stack.expect("no stack for a simulated thread"), move |yielder, ()| {
        machine::with(|machine| machine.warp().yielder = Some(yielder));
        f();
    })
}

/// Threads that do not all come stop the launch here.
#[track_caller]
pub fn sync() -> bool {
    let at = Location::caller();
    machine::with(|machine| machine.warp().barrier = Some(at));
    machine::pause(Pause::Switch);
    true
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
