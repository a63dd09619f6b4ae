//! Pools, and the jobs that are spawned in them.

use gpu_executor::sync::{Event, Semaphore};
use gpu_executor::time::{Duration, sleep, timeout};
use gpu_executor::{
    Aborted, Atomics, Backlog, Full, Group, Job, Message, Plain, Pool, Roles, Spawner, Warp, Warpgroup,
    Worker, kernel, task,
};

#[derive(Clone, Copy, Plain)]
pub enum Recursion {
    Fibonacci(u32),
    /// Each level awaits the next.
    Awaited(u32),
    /// Each level leaves the next to itself.
    Detached(u32),
}

impl Job for Recursion {
    type Output = u32;
}

#[task]
async fn recurse(warp: Warp, spawner: Spawner<Recursion>, job: Recursion, out: Atomics<u32>) -> u32 {
    out.fetch_add(warp, 1, 1);
    match job {
        Recursion::Fibonacci(n @ ..2) | Recursion::Awaited(n @ 0) | Recursion::Detached(n @ 0) => n,
        Recursion::Fibonacci(n) => {
            let first = spawner.spawn(Recursion::Fibonacci(n - 1)).await;
            let second = spawner.spawn(Recursion::Fibonacci(n - 2)).await;
            first.await.unwrap_or(0) + second.await.unwrap_or(0)
        }
        Recursion::Awaited(n) => 1 + spawner.spawn(Recursion::Awaited(n - 1)).await.await.unwrap_or(0),
        Recursion::Detached(n) => {
            spawner.spawn(Recursion::Detached(n - 1)).await.detach();
            n
        }
    }
}

pub const SLOTS: usize = 24;

/// A warpgroup spawns `root`. Notes its result, and how many jobs ran.
#[kernel]
pub fn recursion(
    out: Atomics<u32>,
    root: Recursion,
    #[shared] pool: Pool<Recursion, 3, 1, 64>,
) -> impl Roles {
    #[task]
    async fn start(
        group: Warpgroup,
        spawner: Spawner<Recursion, Warpgroup>,
        root: Recursion,
        out: Atomics<u32>,
    ) {
        out.store(group, 0, spawner.spawn(root).await.await.unwrap_or(0));
    }
    let [spawner] = pool.spawners;
    (
        Warpgroup::role(move |group| start(group, group.take(spawner), root, out)),
        Warp::roles(pool.workers, move |warp, worker: Worker<_>| {
            worker.serve::<SLOTS, _, _>(move |spawner, job| recurse(warp, spawner, job, out))
        }),
    )
}

/// A node of a binary tree, numbered from 1 level by level.
#[derive(Clone, Copy, Plain)]
pub struct Node(u32);

impl Job for Node {
    type Output = ();
}

/// A tree of `nodes` detached jobs grows from one warp. Adds up their numbers, and counts them by processor.
#[kernel(WORKERS = 8, AT_ONCE = 4, PLACES = 64)]
#[kernel(WORKERS = 1, AT_ONCE = 1, PLACES = 1)]
pub fn tree<const WORKERS: usize, const AT_ONCE: usize, const PLACES: u32>(
    (sum, by_processor): (Atomics<u64>, Atomics<u32>),
    nodes: u32,
    backlog: Backlog<Node>,
    #[shared] pool: Pool<Node, WORKERS, 0, PLACES>,
) -> impl Roles {
    let visit = move |warp: Warp, spawner: Spawner<Node>, Node(number)| async move {
        sum.fetch_add(warp, 0, number.into());
        by_processor.fetch_add(warp, warp.processor(), 1);
        let children = warp.lanes().map(move |lane| Node(2 * number + lane));
        spawner.spawn_lanes(warp.ballot(children.map(move |child| child.0 <= nodes)) & 0b11, children).await;
    };
    Warp::roles(pool.workers, move |warp, worker: Worker<_>| {
        if warp.block() == 0 && worker.index() == 0 {
            assert!(worker.spawner().try_spawn(Node(1)).is_ok());
        }
        worker.sharing(backlog).serve::<AT_ONCE, _, _>(move |spawner, node| visit(warp, spawner, node))
    })
}

#[derive(Message)]
pub enum Chore {
    /// Gives the worker that ran it, after keeping that busy for this many microseconds.
    Whereabouts(u32),
    /// Gives the workers of a child that is pinned to its own.
    Homebody,
    /// Counts itself at this index.
    Count(u32),
    /// Holds a permit, says so, and waits for the event.
    Block,
}

impl Job for Chore {
    type Output = u32;
}

#[derive(Clone, Copy)]
struct Scene {
    out: Atomics<u32>,
    event: Event,
    started: Semaphore<0>,
    held: Semaphore<1>,
}

#[task]
async fn do_chore(warp: Warp, spawner: Spawner<Chore>, chore: Chore, scene: Scene) -> u32 {
    match chore {
        Chore::Whereabouts(micros) => {
            let end = warp.now() + Duration::from_micros(micros.into());
            while warp.now() < end {}
            spawner.worker()
        }
        Chore::Homebody => {
            let child = spawner.pinned(spawner.worker()).spawn(Chore::Whereabouts(0)).await;
            spawner.worker() * 10 + child.await.unwrap_or(9)
        }
        Chore::Count(index) => scene.out.fetch_add(warp, index, 1),
        Chore::Block => {
            let _permit = scene.held.try_acquire(warp, 1);
            scene.started.add_permits(warp, 1);
            scene.event.wait(warp).await;
            77
        }
    }
}

#[derive(Clone, Copy, Plain)]
pub enum Scenario {
    Placement,
    Stealing,
    FullInbox,
    Aborts,
    UnjoinedResults,
}

#[task]
async fn placement(warp: Warp, spawner: Spawner<Chore>, Scene { out, .. }: Scene) {
    for number in 0..16 {
        let pinned = spawner.pinned(number % spawner.workers());
        out.store(warp, number, pinned.spawn(Chore::Whereabouts(0)).await.await.unwrap_or(9));
        out.store(warp, 16 + number, pinned.spawn(Chore::Homebody).await.await.unwrap_or(99));
    }
}

#[task]
async fn stealing(warp: Warp, spawner: Spawner<Chore>, Scene { out, .. }: Scene) {
    for handle in [(); 24].map(|()| spawner.try_spawn(Chore::Whereabouts(100))).into_iter().flatten() {
        out.fetch_add(warp, handle.await.unwrap_or(9), 1);
    }
}

/// Takes both slots of worker 0, so that nothing pinned to it can start.
#[task]
async fn clog(warp: Warp, spawner: &Spawner<Chore>, scene: Scene) {
    spawner.spawn(Chore::Block).await.detach();
    spawner.spawn(Chore::Block).await.detach();
    scene.started.acquire(warp, 2).await.forget();
}

#[task]
async fn full_inbox(warp: Warp, spawner: Spawner<Chore>, scene @ Scene { out, .. }: Scene) {
    let spawner = spawner.pinned(0);
    clog(warp, &spawner, scene).await;
    let mut queued = 0;
    let refused = loop {
        match spawner.try_spawn(Chore::Count(0)) {
            Ok(_) => queued += 1,
            Err(Full(job)) => break job,
        }
    };
    out.store(warp, 1, queued);
    out.store(
        warp,
        2,
        timeout(warp, Duration::from_micros(100), spawner.spawn(Chore::Count(3))).await.is_err().into(),
    );
    scene.event.set(warp);
    spawner.spawn(refused).await.detach();
    for _ in 0..200 {
        spawner.spawn(Chore::Count(4)).await.detach();
    }
}

#[task]
async fn aborts(warp: Warp, spawner: Spawner<Chore>, scene @ Scene { out, .. }: Scene) {
    let (spawner, note) = (spawner.pinned(0), |index, holds: bool| out.store(warp, index, holds.into()));
    let mut running = spawner.spawn(Chore::Block).await;
    scene.started.acquire(warp, 1).await.forget();
    note(0, timeout(warp, Duration::from_micros(20), &mut running).await.is_err() && !running.is_finished());
    running.abort();
    note(1, running.await == Err(Aborted));
    note(2, scene.held.try_acquire(warp, 1).is_some());

    let finished = spawner.spawn(Chore::Whereabouts(0)).await;
    while !finished.is_finished() {
        sleep(warp, Duration::from_micros(1)).await;
    }
    finished.abort();
    note(3, finished.await == Ok(0));

    clog(warp, &spawner, scene).await;
    let queued = spawner.spawn(Chore::Count(5)).await;
    queued.abort();
    note(4, queued.await == Err(Aborted));
    scene.event.set(warp);

    // Each of these is aborted at some point of its life. It ran if, and only if, it has a result.
    for delay in 0..100 {
        let racing = spawner.spawn(Chore::Count(6)).await;
        let end = warp.cycles() + delay * 30;
        while warp.cycles() < end {}
        racing.abort();
        out.fetch_add(warp, 7, racing.await.is_ok().into());
    }
}

#[task]
async fn direct(warp: Warp, spawner: Spawner<Chore>, scenario: Scenario, scene: Scene) {
    match scenario {
        Scenario::Placement => placement(warp, spawner, scene).await,
        Scenario::Stealing => stealing(warp, spawner, scene).await,
        Scenario::FullInbox => full_inbox(warp, spawner, scene).await,
        Scenario::Aborts => aborts(warp, spawner, scene).await,
        Scenario::UnjoinedResults => loop {
            core::mem::forget(spawner.spawn(Chore::Count(0)).await);
        },
    }
}

/// A warp of its own plays a scenario on four workers with two slots each.
#[kernel]
pub fn chores(
    out: Atomics<u32>,
    scenario: Scenario,
    #[shared] pool: Pool<Chore, 4, 1>,
    #[shared] (event, started, held): (Event, Semaphore<0>, Semaphore<1>),
) -> impl Roles {
    let (scene, [spawner]) = (Scene { out, event, started, held }, pool.spawners);
    (
        Warp::role(move |warp| direct(warp, warp.take(spawner), scenario, scene)),
        Warp::roles(pool.workers, move |warp, worker: Worker<_>| {
            worker.serve::<2, _, _>(move |spawner, chore| do_chore(warp, spawner, chore, scene))
        }),
    )
}

/// A task that shares its warp with the only worker spawns under `mask`: until the inbox is full, and then waiting.
#[kernel]
pub fn masked(out: Atomics<u32>, mask: u32, #[shared] pool: Pool<Node, 1>) -> impl Roles {
    Warp::roles(pool.workers, move |warp, worker: Worker<_>| {
        let (spawner, nodes) = (worker.spawner(), warp.lanes().map(Node));
        let spawn = async move {
            for _ in 0..3 {
                if let Err(Full(rest)) = spawner.try_spawn_lanes(mask, nodes) {
                    out.fetch_add(warp, 32, 1);
                    spawner.spawn_lanes(rest, nodes).await;
                }
            }
        };
        (spawn, worker.serve::<1, _, _>(move |_, Node(lane)| async move { _ = out.fetch_add(warp, lane, 1) }))
    })
}
