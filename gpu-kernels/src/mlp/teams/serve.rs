//! The tasks that talk to the host.

use gpu_executor::{Float, Receiver, Reply, Request, Requests, Sender, Value, Warp, task};

use super::{Batch, Job};

type Jobs<T> = Sender<Value<Job<T>>, Warp>;
pub type Answer = Value<Reply<()>>;

/// Hands each request to the other tasks. When the kernel is to leave, they see their pipes close.
#[task]
pub async fn intake<T: Float>(
    mut requests: Requests<Batch<T>, ()>,
    (mut to_load, mut to_compute, mut to_answer): (Jobs<T>, Jobs<T>, Sender<Answer, Warp>),
) -> Option<()> {
    loop {
        let slots = (to_load.reserve().await?, to_compute.reserve().await?, to_answer.reserve().await?);
        let Request { body: batch, team, reply, .. } = requests.recv().await?;
        slots.0.fill(Job { batch, team });
        slots.1.fill(Job { batch, team });
        slots.2.fill(reply);
    }
}

/// Answers each request once its whole output has been published.
#[task]
pub async fn reply<T: Float>(
    warp: Warp,
    mut jobs: Receiver<Value<Job<T>>, Warp>,
    mut replies: Receiver<Answer, Warp>,
) -> Option<()> {
    loop {
        let job = jobs.recv().await?;
        let finished = job.get().batch.output.finish(warp);
        finished.await;
        replies.recv_value().await?.send(warp, ());
    }
}
