//! A relay in a state machine.

use gpu_executor::strip::{ByPatches, Dots, PATCH_SIDE, Patch, Relay, Strip, StripMatrix};
use gpu_executor::{
    Group, Output, Pipe, Receiver, Roles, Row, Sender, Share, Slice, Warp, Warpgroup, f16, kernel, task,
};

type Inputs = (Row<64>, Strip<f16>);

#[task]
async fn load(
    warp: Warp,
    (x, a): (Slice<f32>, StripMatrix<f16>),
    mut pipe: Sender<Inputs, Warp>,
) -> Option<()> {
    // One past an aligned place.
    pipe.reserve().await?.fill((x.run(1 + warp.block() * PATCH_SIDE), a.strip(0, 0)));
    Some(())
}

#[task]
async fn pass(
    group: Warpgroup,
    relay: Relay<f16>,
    y: Output<f32, ByPatches>,
    (mut pipe, mut dots): (Receiver<Inputs, Warpgroup>, Dots),
) -> Option<()> {
    let stage = pipe.recv().await?;
    relay.send(group.block(), Patch::from_row(group, &stage.0, 0));
    let vectors = relay.recv(group, 0).await;
    dots.add(0, &vectors, &stage.1);
    dots.finish().zip(y.pieces(group)).for_each(|(sums, piece)| sums.store(&piece, false));
    Some(())
}

/// Each block sends one patch of `x` past its first value. `y` is all of that times the 8 rows of `a`.
#[kernel]
pub fn gathers(
    x: Slice<f32>,
    a: StripMatrix<f16>,
    relay: Relay<f16>,
    y: Output<f32, ByPatches>,
    #[shared] pipe: Pipe<Inputs, 1, Warp, Warpgroup>,
    #[shared] dots: Share<Dots>,
) -> impl Roles {
    let [receiver] = pipe.receivers;
    (
        Warp::role(move |warp| (load(warp, (x, a), warp.take(pipe.sender)),)),
        Warpgroup::role(move |group| (pass(group, relay, y, group.take((receiver, dots))),)),
    )
}
