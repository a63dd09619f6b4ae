//! Kernels that hang in every way there is, or race. A comment marks each await that a report must name.

use gpu_executor::future::select;
use gpu_executor::sync::{Barrier, Channel, Event, Mutex, Oneshot, OneshotReceiver, Semaphore};
use gpu_executor::time::{Duration, sleep};
use gpu_executor::{
    Atomics, Counter, Counters, DisjointSlice, Exchange, Group, Job, Pipe, Plain, Pool, Receiver, Roles,
    Spawner, Value, Warp, Warpgroup, Worker, fmt, kernel, task, thread, yield_now,
};

pub const FILE: &str = file!();

#[task]
async fn locker(warp: Warp, lock: Mutex<u32>, never: Event) {
    let _guard = lock.lock(warp).await;
    // Its first arm is pending, and is no part of what the task waits for later.
    select(lock.lock(warp), async {}).await;
    never.wait(warp).await; // locker
}

#[task]
async fn latecomer(warp: Warp, lock: Mutex<u32>) {
    drop(lock.lock(warp).await); // latecomer
}

async fn reader(warp: Warp, values: Channel<u32, 1>) {
    let _ = values.try_send(warp, 1);
    while values.recv(warp).await.is_some() {} // reader
}

#[task]
async fn meeter<G: Group>(group: G, meeting: Barrier<3>) {
    meeting.wait(group).await; // meeter
}

#[task]
async fn forgotten() {
    core::future::pending::<()>().await; // forgotten
}

/// This and two more stay functions, where probes and deadlines must work too.
#[inline(never)]
fn raise(warp: Warp, counter: Counter) {
    counter.add(warp, 1);
}

#[task]
async fn chooser(warp: Warp, counter: Counter, permits: Semaphore<0>) {
    raise(warp, counter);
    select(counter.reached(warp, 1000), permits.acquire(warp, 1)).await; // chooser
}

#[task]
async fn orphan(mut pipe: Receiver<Value<u32>, Warp>) {
    pipe.recv().await; // orphan
}

#[task]
async fn jilted(promise: OneshotReceiver<u32, Warp>) {
    promise.await; // jilted
}

#[task]
async fn claimer(group: Warpgroup, tiles: Exchange<f32>) {
    let _claim = tiles.claim::<64>(group, group.block(), 0);
    tiles.published(group, 64..128, 0..64).await; // claimer
}

#[derive(Clone, Copy, Plain)]
pub struct Wait;

impl Job for Wait {
    type Output = ();
}

#[task]
async fn parent(spawner: Spawner<Wait>) {
    let _ = spawner.pinned(0).spawn(Wait).await.await; // parent
}

#[task]
async fn child(warp: Warp, never: Event) {
    never.wait(warp).await; // child
}

/// Every task waits for something that never comes.
#[kernel]
pub fn stuck(
    counters: Counters,
    tiles: Exchange<f32>,
    #[shared] (lock, never, permits): (Mutex<u32>, Event, Semaphore<0>),
    #[shared] values: Channel<u32, 1>,
    #[shared] meeting: Barrier<3>,
    #[shared] pipes: [Pipe<Value<u32>, 2, Warp, Warp>; 1],
    #[shared] promise: Oneshot<u32, Warp, Warp>,
    #[shared] pool: Pool<Wait, 2, 1>,
) -> impl Roles {
    let ([Pipe { receivers: [receiver], .. }], [spawner]) = (pipes, pool.spawners);
    (
        Warpgroup::role(move |group| claimer(group, tiles)),
        Warpgroup::role(move |group| meeter(group, meeting)),
        Warp::role(move |warp| {
            let (first, second) = (locker(warp, lock, never), latecomer(warp, lock));
            (
                first,
                second,
                reader(warp, values),
                meeter(warp, meeting),
                forgotten(),
                jilted(warp.take(promise.receiver)),
            )
        }),
        Warp::role(move |warp| chooser(warp, counters.at(0), permits)),
        Warp::role(move |warp| orphan(warp.take(receiver))),
        Warp::role(move |warp| {
            core::mem::forget(warp.take(promise.sender));
            yield_now()
        }),
        Warp::role(move |warp| parent(warp.take(spawner))),
        Warp::roles(pool.workers, move |warp, worker: Worker<_>| {
            worker.serve::<1, _, _>(move |_, Wait| child(warp, never))
        }),
    )
}

#[derive(Clone, Copy, PartialEq, Plain)]
pub enum Spin {
    /// On a flag that a task of the same warp would set.
    OnSibling,
    InWarpgroup,
    Yielding,
    /// On a flag that another warp sets after a long sleep.
    UntilWoken,
    /// In arithmetic, by the whole warp or by one lane.
    Computing,
    InOneLane,
    Printing,
}

/// Ends only if `odd` is even.
#[inline(never)]
fn multiply_until_zero(mut odd: u32) -> u32 {
    while odd != 0 {
        odd = odd.wrapping_mul(odd.wrapping_add(2));
    }
    odd
}

#[inline(never)]
fn is_clear(group: impl Group, flag: Atomics<u32>) -> bool {
    flag.load(group, 0) == 0
}

#[task]
async fn spinner<G: Group>(group: G, spins: bool, yields: bool, flag: Atomics<u32>) {
    while spins && is_clear(group, flag) {
        if yields {
            yield_now().await; // spinner
        }
    }
}

#[task]
async fn computer(warp: Warp, how: Spin, flag: Atomics<u32>) {
    if how == Spin::Computing {
        flag.swap(warp, 0, multiply_until_zero(flag.len()));
    } else if how == Spin::Printing {
        while flag.load(warp, 0) == 0 {
            fmt::println!(warp, "still here");
        }
    } else if how == Spin::InOneLane {
        let values =
            warp.lanes().map(|lane| multiply_until_zero(if lane == 3 { flag.len() } else { lane * 2 }));
        flag.swap(warp, 0, warp.sum(values));
    }
}

#[task]
async fn setter(warp: Warp, how: Spin, when: Spin, flag: Atomics<u32>) {
    if how == when {
        sleep(warp, Duration::from_millis(if how == Spin::UntilWoken { 100 } else { 0 })).await;
        flag.swap(warp, 0, 1);
    }
}

/// `flag` is one zero.
#[kernel]
pub fn spinning(how: Spin, flag: Atomics<u32>) -> impl Roles {
    (
        Warpgroup::role(move |group| spinner(group, how == Spin::InWarpgroup, false, flag)),
        Warp::role(move |warp| {
            let spins = matches!(how, Spin::OnSibling | Spin::Yielding | Spin::UntilWoken);
            (spinner(warp, spins, how == Spin::Yielding, flag), setter(warp, how, Spin::OnSibling, flag))
        }),
        Warp::role(move |warp| setter(warp, how, Spin::UntilWoken, flag)),
        Warp::role(move |warp| computer(warp, how, flag)),
    )
}

/// Its first thread never ends.
#[kernel]
pub fn spins_in_a_thread(flag: Atomics<u32>, mut out: DisjointSlice<u32>) {
    let index = thread::index_1d();
    while index.get() == 0 && flag.load(index, 0) == 0 {}
    out.get_mut(index).into_iter().for_each(|out| *out = 1);
}

/// Block 0 stores a value, and block 1 copies it once it has heard of that: by a counter, or by an atomic flag.
#[kernel]
pub fn hands_over(is_ordered: bool, words: Atomics<u32>, counters: Counters) -> impl Roles {
    #[task]
    async fn pass(warp: Warp, is_ordered: bool, words: Atomics<u32>, ready: Counter) {
        if warp.block() == 0 {
            words.store(warp, 0, 42); // writer
            return if is_ordered { ready.add(warp, 1) } else { _ = words.swap(warp, 1, 1) };
        }
        if is_ordered {
            ready.reached(warp, 1).await;
        }
        while !is_ordered && words.load(warp, 1) == 0 {}
        words.store(warp, 2, words.load(warp, 0)); // copier
    }
    Warp::role(move |warp| pass(warp, is_ordered, words, counters.at(0)))
}

/// Finds the same few values over and over, and ends.
#[kernel]
pub fn largest(values: &[u32], most: Atomics<u32>) {
    let index = thread::index_1d();
    most.fetch_max(index, 0, values[index.get() % values.len()]);
}
