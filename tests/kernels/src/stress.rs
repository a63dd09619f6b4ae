//! The kernels of the stress harness. Each draws its delays and choices from a seed, by [`hash`].

use gpu_executor::sync::Channel;
use gpu_executor::time::{Duration, sleep, timeout};
use gpu_executor::{
    Atomics, Backlog, Full, Group, Job, Message, Pipe, Plain, Pool, Receiver, Reply, Request, Requests,
    Roles, Sender, Share, Slice, Spawner, Value, Warp, Warpgroup, Worker, kernel, task, yield_now,
};

pub fn hash(a: u32, b: u32) -> u32 {
    let mixed = (a ^ b.rotate_left(15)).wrapping_add(b).wrapping_mul(0x9e37_79b1);
    (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b).rotate_left(13)
}

fn a_moment(dice: u32) -> Duration {
    Duration::new(0, (dice >> 8) % 4096)
}

/// Sleeps, yields or keeps the warp busy, for up to some microseconds. Mostly it does nothing.
#[task]
async fn dawdle<G: Group>(group: G, dice: u32) {
    match dice % 16 {
        0 => sleep(group, a_moment(dice)).await,
        1 => yield_now().await,
        2 => {
            let end = group.now() + a_moment(dice);
            while group.now() < end {}
        }
        _ => {}
    }
}

/// A node whose predecessors have all run, and the sum of their values.
#[derive(Clone, Copy, Plain)]
pub struct Ready {
    node: u32,
    sum: u32,
}

impl Job for Ready {
    type Output = ();
}

#[derive(Clone, Copy, Message)]
pub struct Graph {
    /// Where each node's successors start.
    starts: Slice<u32>,
    successors: Slice<u32>,
    /// For each node, the sum so far times 2^32, plus how many predecessors are still to run.
    pending: Atomics<u64>,
    /// Each run of a node adds 2^32 and its value.
    runs: Atomics<u64>,
    seed: u32,
}

#[task]
async fn visit(warp: Warp, spawner: Spawner<Ready>, Ready { node, sum }: Ready, graph: Graph) {
    let (value, end) = (hash(node, sum), graph.starts.at(node + 1));
    graph.runs.fetch_add(warp, node, 1 << 32 | u64::from(value));
    dawdle(warp, hash(value, graph.seed)).await;
    for first in (graph.starts.at(node)..end).step_by(32) {
        let edges = warp.lanes().map(|lane| first + lane);
        let next = edges.zip(graph.successors.gather(edges));
        let change = (u64::from(value) << 32).wrapping_sub(1);
        let before =
            graph.pending.scatter_add(next.map(|(edge, node)| (edge < end).then_some((node, change))));
        let jobs = next
            .zip(before)
            .map(|((_, node), before)| Ready { node, sum: value.wrapping_add((before >> 32) as u32) });
        spawner.spawn_lanes(warp.ballot(before.map(|before| before as u32 == 1)), jobs).await;
    }
}

/// Runs each node of a graph as a job, anywhere in the grid, once its predecessors have. Node 0 has none.
#[kernel]
pub fn task_graph(graph: Graph, backlog: Backlog<Ready>, #[shared] pool: Pool<Ready, 4>) -> impl Roles {
    Warp::roles(pool.workers, move |warp, worker: Worker<_>| {
        if warp.block() == 0 && worker.index() == 0 {
            assert!(worker.spawner().try_spawn(Ready { node: 0, sum: 0 }).is_ok());
        }
        worker.sharing(backlog).serve::<3, _, _>(move |spawner, ready| visit(warp, spawner, ready, graph))
    })
}

#[derive(Clone, Copy, Plain)]
pub struct Ticket(u32);

impl Job for Ticket {
    type Output = u32;
}

/// What is added to a job's word, beside 1 for each time that it starts.
pub mod fate {
    pub const JOINED: u32 = 1 << 8;
    pub const DETACHED: u32 = 1 << 9;
    pub const ABORTED: u32 = 1 << 10;
    pub const WRONG: u32 = 1 << 11;
    /// It found the inbox full at first.
    pub const REFUSED: u32 = 1 << 12;
    /// Its result took too long. A pool that has lost a wake finds the job at its next roll call.
    pub const LATE: u32 = 1 << 13;
}

/// Whether a job is one of a run that is spawned with no wait. Half of the storms have none, so that workers run dry.
fn floods(number: u32, seed: u32) -> bool {
    (number / 64).is_multiple_of(2) & (seed >> 31 == 0)
}

#[task]
async fn punch(warp: Warp, Ticket(number): Ticket, fates: Atomics<u32>, seed: u32) -> u32 {
    fates.fetch_add(warp, number, 1);
    // A run of slow jobs fills the inbox behind them.
    dawdle(warp, hash(number, !seed) & if floods(number, seed) { !0xd } else { !0 }).await;
    hash(number, 0)
}

#[task]
async fn rain<G: Group>(
    group: G,
    spawner: Spawner<Ticket, G>,
    part: u32,
    (fates, seed, patience): (Atomics<u32>, u32, u32),
) {
    let share = fates.len().div_ceil(2 * group.blocks());
    let first = (2 * group.block() + part) * share;
    for number in first..fates.len().min(first + share) {
        let (dice, floods) = (hash(number, seed), floods(number, seed));
        let pinned = (floods || dice & 0x30 == 0).then(|| spawner.pinned((number / 64 + seed % 4) % 4));
        let spawner = pinned.as_ref().unwrap_or(&spawner);
        let (mut handle, refused) = match spawner.try_spawn(Ticket(number)) {
            Ok(handle) => (handle, 0),
            Err(Full(job)) => (spawner.spawn(job).await, fate::REFUSED),
        };
        if floods || dice >> 30 == 0 {
            fates.fetch_add(group, number, fate::DETACHED | refused);
            continue;
        }
        let mut result = timeout(group, a_moment(dice), &mut handle).await.ok();
        if result.is_none() {
            if dice >> 30 == 1 {
                handle.abort();
            }
            result = timeout(group, Duration::from_millis(patience.into()), handle).await.ok();
        }
        let fate = match result {
            Some(Ok(value)) if value == hash(number, 0) => fate::JOINED,
            Some(Err(_)) if dice >> 30 == 1 => fate::ABORTED,
            Some(_) => fate::WRONG,
            None => fate::LATE,
        };
        fates.fetch_add(group, number, fate | refused);
    }
}

/// A warp and a warpgroup of each block spawn a job for each word of `fates`, and join, detach or abort it. A join
/// waits for `patience` milliseconds.
#[kernel]
pub fn storm(
    fates: Atomics<u32>,
    (seed, patience): (u32, u32),
    #[shared] pool: Pool<Ticket, 4, 2>,
) -> impl Roles {
    let [first, second] = pool.spawners;
    (
        Warp::role(move |warp| rain(warp, warp.take(first), 0, (fates, seed, patience))),
        Warpgroup::role(move |group| rain(group, group.take(second), 1, (fates, seed, patience))),
        Warp::roles(pool.workers, move |warp, worker: Worker<_>| {
            worker.serve::<2, _, _>(move |_, ticket| punch(warp, ticket, fates, seed))
        }),
    )
}

type Number = Value<u32>;

/// How often a value is hashed on its way along [`relay_race`].
pub const LEGS: u32 = 3;

#[task]
async fn start(warp: Warp, count: u32, seed: u32, mut to: Sender<Number, Warp>) -> Option<()> {
    for number in 0..count {
        dawdle(warp, hash(number, seed ^ warp.block())).await;
        to.send(hash(number, warp.block())).await?;
    }
    Some(())
}

/// Passes values on. It gives up on one wait in four, and then waits again.
#[task]
async fn carry<G: Group>(
    group: G,
    seed: u32,
    (mut from, mut to): (Receiver<Number, G>, Sender<Number, G>),
) -> Option<()> {
    let mut dice = seed;
    loop {
        let early = match dice >> 30 {
            0 => timeout(group, a_moment(dice), from.recv()).await.ok(),
            _ => None,
        };
        let stage = if let Some(stage) = early { stage? } else { from.recv().await? };
        dice = hash(stage.get(), seed);
        dawdle(group, dice).await;
        to.send(hash(stage.get(), 1)).await?;
    }
}

#[task]
async fn pour(warp: Warp, mut from: Receiver<Number, Warp>, to: Channel<u32, 2>) {
    while let Some(value) = from.recv_value().await
        && to.send(warp, value).await.is_ok()
    {}
    to.close(warp);
}

#[task]
async fn finish(warp: Warp, limit: u32, from: Channel<u32, 2>, digests: Atomics<u32>) {
    let mut digest = 0;
    for _ in 0..limit {
        let Some(value) = from.recv(warp).await else { break };
        digest = hash(digest, value);
    }
    from.close(warp);
    digests.store(warp, warp.block(), digest);
}

/// `count` values go through pipes of 1, 2, 5 and 16 stages, and a channel. Its far end leaves after `limit`.
#[kernel]
pub fn relay_race(
    digests: Atomics<u32>,
    (count, limit, seed): (u32, u32, u32),
    #[shared] a: Pipe<Number, 5, Warp, Warpgroup>,
    #[shared] b: Pipe<Number, 1, Warpgroup, Warp>,
    #[shared] c: Pipe<Number, 16, Warp, Warp>,
    #[shared] d: Pipe<Number, 2, Warp, Warp>,
    #[shared] channel: Channel<u32, 2>,
) -> impl Roles {
    let ([from_a], [from_b], [from_c], [from_d]) = (a.receivers, b.receivers, c.receivers, d.receivers);
    (
        Warpgroup::role(move |group| carry(group, seed, group.take((from_a, b.sender)))),
        Warp::role(move |warp| carry(warp, !seed, warp.take((from_b, c.sender)))),
        Warp::role(move |warp| {
            let first = start(warp, count, seed, warp.take(a.sender));
            (
                first,
                carry(warp, seed ^ 1, warp.take((from_c, d.sender))),
                pour(warp, warp.take(from_d), channel),
            )
        }),
        Warp::role(move |warp| finish(warp, limit, channel, digests)),
    )
}

/// A request's number, and the way to answer.
#[derive(Message)]
pub struct Entry(u32, Reply<[u32; 2]>);

impl Job for Entry {
    type Output = ();
}

/// Serves each request as a job. Answers with the hash of its number, and how often that has run before.
#[kernel]
pub fn ledger(
    #[requests] requests: Share<Requests<u32, [u32; 2]>>,
    counts: Atomics<u32>,
    #[shared] pool: Pool<Entry, 2, 1>,
) -> impl Roles {
    #[task]
    async fn take_in(mut requests: Requests<u32, [u32; 2]>, spawner: Spawner<Entry>) {
        while let Some(Request { body, reply, .. }) = requests.recv().await {
            spawner.spawn(Entry(body, reply)).await.detach();
        }
    }
    #[task]
    async fn enter(warp: Warp, Entry(number, reply): Entry, counts: Atomics<u32>) {
        dawdle(warp, hash(number, 2)).await;
        reply.send(warp, [hash(number, 0), counts.fetch_add(warp, number, 1)]);
    }
    let [spawner] = pool.spawners;
    (
        Warp::role(move |warp| take_in(warp.take(requests), warp.take(spawner))),
        Warp::roles(pool.workers, move |warp, worker: Worker<_>| {
            worker.serve::<2, _, _>(move |_, entry| enter(warp, entry, counts))
        }),
    )
}
