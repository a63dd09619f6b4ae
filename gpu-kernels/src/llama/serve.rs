//! The generation loop, and the talk with the host.

use gpu_executor::{Counter, Group, Receiver, Request, Requests, Sender, Slice, Value, Warp, task};

use super::problem::{Pass, Passes};
use super::{Generation, PASS_TOKENS, sample};

type Pipes = (Sender<Passes, Warp>, Sender<Value<bool>, Warp>, Receiver<Value<()>, Warp>);

/// Every block runs this, and all come to the same decisions from what they read after each `meeting`.
#[task]
pub async fn serve(
    warp: Warp,
    mut requests: Requests<Generation, u32>,
    (turns, meeting): (Slice<f32>, Counter),
    (mut passes, mut heads, mut ends): Pipes,
) -> Option<()> {
    let mut arrivals = 0u32;
    loop {
        let Request { body: generation, team, mut reply, .. } = requests.recv().await?;
        if team.size != warp.blocks() {
            reply.fail(warp, "a generation must go to all blocks");
            continue;
        }
        let Generation { ballots, prompt, stops, pause, .. } = generation;
        let stops =
            warp.lanes().zip(stops.gather(warp.lanes())).map(|(at, stop)| (at < stops.len()).then_some(stop));
        let (mut position, mut unsent) = (reply.progress(warp), None);
        loop {
            let pass =
                Pass { generation, position, tokens: prompt.saturating_sub(position).clamp(1, PASS_TOKENS) };
            passes.reserve().await?.fill((pass, turns.run(0)));
            heads.send(pass.samples()).await?;
            position += pass.tokens;

            // The trips over the bus hide behind the pass.
            if let Some(token) = unsent.take() {
                reply.push(warp, token).await;
            }
            if team.rank == 0 && reply.should_pause(warp) {
                pause.swap(warp, 0, position);
            }
            ends.recv_value().await?;
            meeting.add(warp, 1);
            arrivals = arrivals.wrapping_add(team.size);
            meeting.reached(warp, arrivals).await;

            if pass.samples() {
                let Some(token) = sample::winner(ballots.load(warp, position)) else {
                    break reply.fail(warp, "a logit is NaN: the weights hold one, or the values overflowed");
                };
                if position + 1 == ballots.len() || warp.any(stops.map(|stop| stop == Some(token))) {
                    break reply.send(warp, token);
                }
                unsent = (team.rank == 0).then_some(token);
            }
            if pause.load(warp, 0) == position {
                if let Some(token) = unsent {
                    reply.push(warp, token).await;
                }
                break reply.pause(warp, position);
            }
        }
    }
}
