//! Values with destructors on their way between tasks, while waits are cancelled, dropped and forgotten at random.

use core::mem::forget;
use core::sync::atomic::{AtomicU32, Ordering};

use gpu_executor::future::{Either, select};
use gpu_executor::sync::{Channel, Oneshot};
use gpu_executor::time::{Duration, sleep, timeout};
use gpu_executor::{
    Atomics, Group, Job, Message, Pipe, Plain, Pool, Receiver, Reply, Requests, Roles, Sender, Share,
    Spawner, Value, Warp, Warpgroup, Work, Worker, kernel, task,
};

/// How many tickets go each way.
pub const EACH: u32 = 24;
/// Those through a pipe, a channel and a pool, the jobs' results, and one through a oneshot.
pub const TICKETS: u32 = 4 * EACH + 1;

/// What became of a ticket, as its tasks note it.
pub const MADE: u32 = 1;
pub const FORGOTTEN: u32 = 2;
pub const STARTED: u32 = 4;

/// The address of a word for each ticket, to which every thread that drops it adds one. A destructor has no task handle
/// for `Atomics`.
#[derive(Clone, Copy, Plain)]
pub struct Drops(pub u64);

#[derive(Message)]
pub struct Ticket {
    number: u32,
    drops: Drops,
}

impl Drop for Ticket {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        // SAFETY: the test keeps these words for as long as the kernel runs.
        unsafe { AtomicU32::from_ptr((self.drops.0 as *mut u32).add(self.number as usize)) }
            .fetch_add(1, Ordering::Relaxed);
    }
}

impl Job for Ticket {
    type Output = Option<Ticket>;
}

#[derive(Clone, Copy, Message)]
pub struct Game {
    seed: u32,
    drops: Drops,
    notes: Atomics<u32>,
}

impl Game {
    /// A number below `sides`. Each task has its own sequence.
    fn roll(&mut self, sides: u32) -> u32 {
        self.seed = self.seed.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
        (self.seed >> 16) % sides
    }

    fn of_task(self, task: u32) -> Self {
        Self { seed: self.seed ^ task.wrapping_mul(0x9e37_79b9), ..self }
    }

    fn ticket(self, group: impl Group, number: u32) -> Ticket {
        self.notes.fetch_or(group, number, MADE);
        Ticket { number, drops: self.drops }
    }

    fn patience(&mut self) -> Duration {
        Duration::from_nanos(u64::from(self.roll(4)) * 2000)
    }

    fn dispose(&mut self, group: impl Group, ticket: Ticket) {
        if self.roll(6) == 0 {
            self.notes.fetch_or(group, ticket.number, FORGOTTEN);
            forget(ticket);
        }
    }
}

/// It is beside other things in its stage, and inside other messages.
type Wrapped = (Value<u32>, Value<(u32, Option<Ticket>)>);

#[task]
async fn send<G: Group>(
    group: G,
    mut game: Game,
    (mut bare, mut wrapped): (Sender<Value<Ticket>, G>, Sender<Wrapped, G>),
    channel: Channel<Ticket, 3>,
) {
    for number in 0..2 * EACH {
        let ticket = game.ticket(group, number);
        match (number < EACH, game.roll(5)) {
            (true, 0) => drop(bare.send(ticket)),
            (true, 1) => {
                game.notes.fetch_or(group, number, FORGOTTEN);
                forget(bare.send(ticket));
            }
            (true, 2) => {
                if let Ok(Some(slot)) = timeout(group, game.patience(), wrapped.reserve()).await {
                    slot.fill((number, (number, Some(ticket))));
                }
            }
            (true, _) => _ = timeout(group, game.patience(), bare.send(ticket)).await,
            (false, 0) => drop(channel.try_send(group, ticket)),
            (false, _) => drop(timeout(group, game.patience(), channel.send(group, ticket)).await),
        }
    }
}

/// It may stop early, and leave values behind.
#[task]
async fn receive<G: Group>(
    group: G,
    mut game: Game,
    (mut bare, mut wrapped): (Receiver<Value<Ticket>, G>, Receiver<Wrapped, G>),
    channel: Channel<Ticket, 3>,
) {
    for _ in 0..game.roll(4 * EACH) {
        let patience = game.patience();
        let ticket = match game.roll(6) {
            0 => timeout(group, patience, bare.recv()).await.ok().and(None),
            1 => timeout(group, patience, wrapped.recv()).await.ok().and(None),
            2 => channel.try_recv(group).ok(),
            _ => match timeout(group, patience, select(bare.recv_value(), channel.recv(group))).await {
                Ok(Either::First(ticket) | Either::Second(ticket)) => ticket,
                Err(_) => None,
            },
        };
        ticket.into_iter().for_each(|ticket| game.dispose(group, ticket));
    }
    if game.roll(2) == 0 {
        channel.close(group);
    }
}

#[task]
async fn spawn<G: Group>(group: G, mut game: Game, spawner: Spawner<Ticket, G>) {
    for number in 2 * EACH..3 * EACH {
        let spawning = spawner.spawn(game.ticket(group, number));
        if game.roll(8) == 0 {
            continue;
        }
        let mut handle = spawning.await;
        if game.roll(2) == 0 {
            sleep(group, game.patience()).await;
        }
        if game.roll(3) == 0 {
            handle.abort();
        }
        if game.roll(2) == 0 {
            drop(timeout(group, game.patience(), &mut handle).await);
        }
    }
}

type Memory<From, To> = (
    Pipe<Value<Ticket>, 2, From, To>,
    Pipe<Wrapped, 3, From, To>,
    Channel<Ticket, 3>,
    Pool<Ticket, 1, 1>,
    Oneshot<Ticket, From, To>,
);

macro_rules! games {
    ($($name:ident: $from:ident to $to:ident;)*) => {$(
        #[kernel]
        pub fn $name(game: Game, #[shared] (bare, wrapped, channel, pool, once): Memory<$from, $to>) -> impl Roles {
            let ([from_bare], [from_wrapped], [spawner]) = (bare.receivers, wrapped.receivers, pool.spawners);
            let [worker] = pool.workers;
            (
                $from::role(move |group| {
                    group.take(once.sender).send(game.ticket(group, 4 * EACH));
                    (
                        send(group, game.of_task(1), group.take((bare.sender, wrapped.sender)), channel),
                        spawn(group, game.of_task(2), group.take(spawner)),
                    )
                }),
                $to::role(move |group| {
                    drop(group.take(once.receiver));
                    receive(group, game.of_task(3), group.take((from_bare, from_wrapped)), channel)
                }),
                Warp::role(move |warp| work(warp, game.of_task(4), warp.take(worker))),
            )
        }
    )*};
}

fn work(warp: Warp, mut game: Game, worker: Worker<Ticket>) -> impl Work {
    worker.serve::<2, _, _>(move |_, ticket| {
        game.notes.fetch_or(warp, ticket.number, STARTED);
        let patience = game.patience();
        async move {
            sleep(warp, patience).await;
            Some(game.ticket(warp, ticket.number + EACH))
        }
    })
}

games! {
    between_warps: Warp to Warp;
    between_warpgroups: Warpgroup to Warpgroup;
}

/// Spawns three jobs in a pool whose worker never serves.
#[kernel]
pub fn unserved(game: Game, #[shared] pool: Pool<Ticket, 1>) -> impl Roles {
    Warp::roles(pool.workers, move |warp, worker: Worker<_>| {
        (0..3).for_each(|number| _ = worker.spawner().try_spawn(game.ticket(warp, number)));
        (async {},)
    })
}

#[derive(Message)]
pub struct Answering(Reply<u32>);

impl Job for Answering {
    type Output = ();
}

type Replies<From, To> = Pipe<Value<Reply<u32>>, 2, From, To>;

/// A warpgroup passes each `Reply` on to a warp, through a pipe, a channel and a spawner by turns. That answers with which
/// of those it was.
#[kernel]
pub fn passes_replies(
    #[requests] requests: Share<Requests<(), u32>>,
    #[shared] (inward, outward): (Replies<Warp, Warpgroup>, Replies<Warpgroup, Warp>),
    #[shared] channel: Channel<Reply<u32>, 2>,
    #[shared] pool: Pool<Answering, 1, 1>,
) -> impl Roles {
    let ([from_intake], [from_group], [spawner]) = (inward.receivers, outward.receivers, pool.spawners);
    let [worker] = pool.workers;
    let intake = async move |warp: Warp| {
        let (mut requests, mut to_group) = warp.take((requests, inward.sender));
        while let Some(request) = requests.recv().await {
            to_group.send(request.reply).await;
        }
    };
    let pass_on = async move |group: Warpgroup| {
        let (mut replies, mut pipe, spawner) = group.take((from_intake, outward.sender, spawner));
        for way in (0..3).cycle() {
            let Some(reply) = replies.recv_value().await else { break };
            match way {
                0 => _ = pipe.send(reply).await,
                1 => _ = channel.send(group, reply).await,
                _ => spawner.spawn(Answering(reply)).await.detach(),
            }
        }
        channel.close(group);
    };
    let by_pipe = async move |warp: Warp| {
        let mut replies = warp.take(from_group);
        while let Some(reply) = replies.recv_value().await {
            reply.send(warp, 0);
        }
    };
    let by_channel = move |warp: Warp| async move {
        while let Some(reply) = channel.recv(warp).await {
            reply.send(warp, 1);
        }
    };
    (
        Warp::role(move |warp| (intake(warp), by_pipe(warp), by_channel(warp))),
        Warpgroup::role(move |group| (pass_on(group),)),
        Warp::role(move |warp| {
            warp.take(worker).serve::<2, _, _>(move |_, Answering(reply)| async move { reply.send(warp, 2) })
        }),
    )
}
