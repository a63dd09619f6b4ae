//! A matrix times up to 16 vectors: `Y = alpha * X * A^T + beta * Y`, where X has a row for each.
//!
//! All its time goes into reading A, which one warp streams through a pipe in strips. For `f32`, and for rows that are not
//! aligned, there is [`dots`].

pub mod dots;

use gpu_executor::strip::{ByPatches, Dots, Patch, STRIP_COLUMNS, Strip, StripMatrix};
use gpu_executor::{
    Float, Group, Output, Receiver, Roles, Sender, Share, Warp, Warpgroup, bf16, f16, kernel, task,
};

use crate::gemm::Scale;
use crate::strips::{self, Sent, Strips};

#[task]
async fn load<T: Float>(
    warp: Warp,
    (a, x): (StripMatrix<T>, StripMatrix<T>),
    mut pipe: Sender<Strip<T>, Warp>,
) -> Option<()> {
    warp.admit_next_kernel();
    let across = a.columns().div_ceil(STRIP_COLUMNS);
    for patches in strips::batches(warp, a.rows()) {
        // Blocks start at different columns, so that they do not all ask for the same lines of X at once.
        for k in (0..across).map(|step| (step + warp.block()) % across) {
            strips::send_vectors(&mut pipe, x, k).await?;
            strips::send_matrix(&mut pipe, a, (patches.clone(), k), None).await?;
        }
    }
    Some(())
}

#[task]
async fn sum<T: Float>(
    group: Warpgroup,
    (a, x): (StripMatrix<T>, StripMatrix<T>),
    Scale { alpha, beta }: Scale,
    (y, transposed): (Output<T, ByPatches>, bool),
    (mut pipe, mut dots): (Receiver<Strip<T>, Warpgroup>, Dots),
) -> Option<()> {
    let mut outputs = y.pieces(group);
    for patches in strips::batches(group, a.rows()) {
        for _ in 0..a.columns().div_ceil(STRIP_COLUMNS) {
            let x = Sent::recv(&mut pipe, x.rows()).await?.load(group);
            strips::multiply(&mut pipe, &mut dots, &x, patches.len() as u32).await?;
        }
        for (_, sums) in patches.zip(dots.finish()) {
            let (output, mut values) = (outputs.next()?, sums.map(|x| alpha * x));
            if beta != 0.0 {
                values = values.zip(Patch::load(&output, transposed), |x, old| x + beta * old);
            }
            values.store(&output, transposed);
        }
    }
    Some(())
}

/// If `transposed`, Y has a column for each vector.
#[kernel(T = [bf16, f16], STAGES = [6, 2])]
pub fn matvec<T: Float, const STAGES: u32>(
    a: StripMatrix<T>,
    x: StripMatrix<T>,
    y: Output<T, ByPatches>,
    scale: Scale,
    transposed: bool,
    #[shared] pipe: Strips<T, STAGES>,
    #[shared] dots: Share<Dots>,
) -> impl Roles {
    let [receiver] = pipe.receivers;
    (
        Warp::role(move |warp| load(warp, (a, x), warp.take(pipe.sender))),
        Warpgroup::role(move |group| {
            sum(group, (a, x), scale, (y, transposed), group.take((receiver, dots)))
        }),
    )
}
