//! Resident kernels that answer in every way there is.

use core::time::Duration;

use gpu_executor::future::{Either, select};
use gpu_executor::{
    Atomics, Group, Payload, Pipe, Plain, Receiver, Reply, Request, Requests, Roles, Sender, Share, Slice,
    Value, Warp, Warpgroup, kernel, task, time,
};

#[derive(Clone, Copy, Plain)]
pub enum Errand {
    /// Answers at once with this.
    Echo(u32),
    Fail,
    Ignore,
    /// Answers with an element of the kernel's notes.
    Read(u32),
    /// Answers with 1 once the gate is open, unless it is cancelled first.
    Hold,
    /// Streams the numbers below this, pausing when it is asked to. If `answers`, it then answers with it.
    Count {
        to: u32,
        answers: bool,
    },
    /// Has a warpgroup do one of the first three.
    InGroup(u32),
}

/// Where [`errands`] notes how many cancellations it has seen, and how many items it has pushed.
pub const CANCELLED: u32 = 0;
pub const PUSHED: u32 = 1;
pub const REASON: &str = "the errand was to fail";

type Later = Value<(Errand, Reply<u32>)>;

fn at_once(group: impl Group, errand: Errand, reply: Reply<u32>) {
    match errand {
        Errand::Echo(value) => reply.send(group, value),
        Errand::Fail => reply.fail(group, REASON),
        _ => drop(reply),
    }
}

#[task]
async fn intake(
    warp: Warp,
    notes: Atomics<u32>,
    mut requests: Requests<Errand, u32>,
    (mut slow, mut grouped): (Sender<Later, Warp>, Sender<Later, Warp>),
) -> Option<()> {
    loop {
        let Request { body, reply, .. } = requests.recv().await?;
        match body {
            Errand::Read(index) => reply.send(warp, notes.load(warp, index)),
            Errand::Hold | Errand::Count { .. } => slow.send((body, reply)).await?,
            Errand::InGroup(0) => grouped.send((Errand::Fail, reply)).await?,
            Errand::InGroup(1) => grouped.send((Errand::Ignore, reply)).await?,
            Errand::InGroup(value) => grouped.send((Errand::Echo(value), reply)).await?,
            _ => at_once(warp, body, reply),
        }
    }
}

#[task]
async fn hold(warp: Warp, gate: Atomics<u32>, reply: Reply<u32>) -> Option<()> {
    while gate.load(warp, 0) == 0 {
        let nap = time::sleep(warp, Duration::from_micros(5));
        if let Either::First(()) = select(reply.cancelled(warp), nap).await {
            return None;
        }
    }
    (!reply.is_cancelled(warp)).then(|| reply.send(warp, 1))
}

#[task]
async fn count(
    warp: Warp,
    notes: Atomics<u32>,
    (to, answers): (u32, bool),
    mut reply: Reply<u32>,
) -> Option<()> {
    let first = reply.progress(warp);
    for next in first..to {
        if next > first && reply.should_pause(warp) && !reply.is_cancelled(warp) {
            reply.pause(warp, next);
            return Some(());
        }
        reply.push(warp, next).await?;
        notes.fetch_add(warp, PUSHED, 1);
    }
    if answers {
        reply.send(warp, to)
    } else {
        reply.end(warp)
    }
    Some(())
}

#[task]
async fn slowly(warp: Warp, (gate, notes): (Atomics<u32>, Atomics<u32>), mut errands: Receiver<Later, Warp>) {
    while let Some((errand, reply)) = errands.recv_value().await {
        let done = match errand {
            Errand::Count { to, answers } => count(warp, notes, (to, answers), reply).await,
            _ => hold(warp, gate, reply).await,
        };
        notes.fetch_add(warp, CANCELLED, done.is_none().into());
    }
}

#[task]
async fn together(group: Warpgroup, mut errands: Receiver<Later, Warpgroup>) {
    while let Some((errand, reply)) = errands.recv_value().await {
        at_once(group, errand, reply);
    }
}

#[kernel]
pub fn errands(
    #[requests] requests: Share<Requests<Errand, u32>>,
    gate: Atomics<u32>,
    notes: Atomics<u32>,
    #[shared] slow: Pipe<Later, 16, Warp, Warp>,
    #[shared] grouped: Pipe<Later, 2, Warp, Warpgroup>,
) -> impl Roles {
    let ([for_slow], [for_group]) = (slow.receivers, grouped.receivers);
    (
        Warp::role(move |warp| {
            intake(warp, notes, warp.take(requests), warp.take((slow.sender, grouped.sender)))
        }),
        Warp::role(move |warp| slowly(warp, (gate, notes), warp.take(for_slow))),
        Warpgroup::role(move |group| together(group, group.take(for_group))),
    )
}

pub type Scaling = (Slice<u16>, u64);

/// Answers with each value times the request's factor, and counts the requests in `served`.
#[kernel]
pub fn scales(
    #[requests] requests: Share<Requests<Scaling, Payload<u64>>>,
    served: Atomics<u64>,
) -> impl Roles {
    #[task]
    async fn serve(warp: Warp, mut requests: Requests<Scaling, Payload<u64>>, served: Atomics<u64>) {
        while let Some(Request { body: (values, factor), mut reply, .. }) = requests.recv().await {
            for first in (0..values.len()).step_by(32) {
                let indices = warp.lanes().map(|lane| first + lane);
                let scaled = indices.zip(values.gather(indices));
                reply.scatter(
                    scaled.map(|(at, x)| (at < values.len()).then_some((at, u64::from(x) * factor))),
                );
            }
            served.fetch_add(warp, 0, 1);
            reply.send(warp, values.len());
        }
    }
    Warp::role(move |warp| serve(warp, warp.take(requests), served))
}

/// Counts up the first element of each request and streams it, until that is cancelled.
#[kernel]
pub fn tallies(#[requests] requests: Share<Requests<Atomics<u32>, u32>>) -> impl Roles {
    #[task]
    async fn serve(warp: Warp, mut requests: Requests<Atomics<u32>, u32>) {
        while let Some(Request { body: tally, mut reply, .. }) = requests.recv().await {
            while reply.push(warp, tally.fetch_add(warp, 0, 1)).await.is_some() {
                if reply.should_pause(warp) {
                    reply.pause(warp, 0);
                    break;
                }
            }
        }
    }
    Warp::role(move |warp| serve(warp, warp.take(requests)))
}

/// Answers a request of more words than a warp has lanes with itself.
#[kernel]
pub fn mirror(#[requests] requests: Share<Requests<[u32; 43], [u32; 43]>>) -> impl Roles {
    #[task]
    async fn serve(warp: Warp, mut requests: Requests<[u32; 43], [u32; 43]>) {
        while let Some(Request { body, reply, .. }) = requests.recv().await {
            reply.send(warp, body);
        }
    }
    // Beside another task, so that it waits through the queue.
    Warp::role(move |warp| (serve(warp, warp.take(requests)), gpu_executor::yield_now()))
}
