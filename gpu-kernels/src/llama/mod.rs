//! A language model as one resident kernel, with continuous batching on the device.
//!
//! The last block runs the [`scheduler`]: a task for each sequence, and a batcher that says who is in each **step**. All blocks
//! then run that step through the layers. It is a [`prefill`] of some pages of prompts, or a [`decode`] of one token for each of up to 32
//! sequences. A prefill that ends prompts is followed by its **tail**, a decode of the last layer alone, which gives their first tokens.
//!
//! ```text
//! host --requests--> accept --spawn--> sequence x 64 --tokens--> host
//!                                         |      ^
//!                                  commands      lengths
//!                                         v      |
//!                                          batcher --steps--> every block's load --stages--> compute x 2
//! ```
//!
//! The order of every sum is fixed by the model's shape, a token's position and the length of its prompt. So a sequence's tokens do not depend on its neighbours.

mod books;
mod cache;
mod decode;
mod load;
mod model;
mod prefill;
mod sample;
mod sampler;
mod scheduler;
mod step;

pub use books::{Books, Extents, Generation, MAX_STOPS, SEATS};
pub use model::{MAX_HEAD_SIZE, PAGE, PANEL, Phase, Sizes, Weights, Workspace};
pub use sampler::Sampler;
pub use scheduler::SEQUENCES;
pub use step::{BATCH, SIGNALS};

use gpu_executor::strip::Dots;
use gpu_executor::{
    Counters, Group, Pipe, Pool, Receiver, Requests, Roles, Share, Warp, Warpgroup, Worker, kernel, task,
};

use decode::{PATCHES, Peaks, Scratch};
use model::Model;
use scheduler::{Batcher, Scheduler, Sequence, Signals};
use step::{Kind, Meeting, Room, Signal, Stages, Step};

/// Each of three workers runs so many sequences.
const SLOTS: usize = SEQUENCES.div_ceil(3) as usize;

/// Streams each generation's tokens. It is to be served with `Serving::scheduled`.
#[kernel(STAGES = [6, 2], warp_registers = 56)]
pub fn llama<const STAGES: u32>(
    #[requests] requests: Share<Requests<Generation, u32>>,
    sizes: Sizes,
    weights: Weights,
    workspace: Workspace,
    books: Books,
    lengths: Counters,
    #[shared] stages: Pipe<Room, STAGES, Warp, Warpgroup, 2>,
    #[shared] steps: Pipe<Step, 1, Warp, Warpgroup, 2>,
    #[shared] scratch: ([Share<Dots<PATCHES>>; 2], [Share<Peaks>; 2]),
    #[shared] pool: Pool<Sequence, 3, 3, 4>,
    #[shared] signals: Signals,
) -> impl Roles {
    let model = Model { sizes, weights, workspace, books, stages: STAGES };
    let (scheduler, [a, b, c]) = (Scheduler::new(books, lengths, signals), pool.spawners);
    (
        Warp::role(move |warp| load::load(warp, model, warp.take((steps.sender, stages.sender)))),
        Warp::roles(
            (pool.workers, ([Some((requests, (a, b, c))), None, None], [0, 1, 2])),
            move |warp, (worker, (own, index)): (Worker<_>, (Option<_>, _))| {
                let accept = scheduler.accept(
                    warp,
                    own.map(|(requests, spawners): (_, (_, _, _))| (requests, spawners.into())),
                );
                let batch = scheduler.batch(warp, (index == 1).then(|| Batcher::new(warp, &model)));
                (
                    accept,
                    batch,
                    worker.serve::<SLOTS, _, _>(move |_, sequence| scheduler.serve(warp, sequence)),
                )
            },
        ),
        Warpgroup::roles(
            ((steps.receivers, stages.receivers), scratch),
            move |group, (pipes, (dots, peaks))| compute(group, model, pipes, Scratch { dots, peaks }),
        ),
    )
}

#[task]
async fn compute(
    group: Warpgroup,
    model: Model,
    (mut steps, mut stages): (Receiver<Step, Warpgroup>, Stages),
    mut scratch: Scratch,
) -> Option<()> {
    let [mut phases, mut records, mut logits] =
        [Signal::Phases, Signal::Records, Signal::Logits].map(|signal| Meeting::new(model.signal(signal)));
    while let Some(step) = steps.recv().await {
        if step.0.get().kind == Kind::Prefill {
            prefill::prefill(group, &model.afresh(), &step, &mut stages, &mut phases).await?;
        } else {
            decode::decode(group, &model.afresh(), &step, (&mut stages, &mut scratch), &mut records).await?;
            logits.arrive(group);
            logits.wait(group).await;
            decode::clear(group, &model.afresh(), &step);
            sample::sample(group, &model.afresh(), &step, &mut logits).await;
        }
        model.signal(Signal::Done).add(group, 1);
    }
    Some(())
}
