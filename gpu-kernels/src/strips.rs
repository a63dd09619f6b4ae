//! The two ends of a pipe of strips, for every kernel that multiplies a few vectors.
//!
//! A block takes its patches of the result in **batches**, as many as `Dots` holds. For each 2048 columns, the pipe
//! carries the vectors, unless a relay brings them, and then two strips of the matrix for each patch of the batch.

use core::ops::Range;

use gpu_executor::strip::{Dots, Patch, STRIP_ROWS, Strip, StripMatrix, Vectors};
use gpu_executor::{Float, Group, Pipe, Receiver, Sender, Stage, Warp, Warpgroup, task};

pub type Strips<T, const STAGES: u32> = Pipe<Strip<T>, STAGES, Warp, Warpgroup>;

/// This block's batches of the patches of so many `outputs`.
pub fn batches(group: impl Group, outputs: u32) -> impl Iterator<Item = Range<u32>> {
    in_batches(Patch::share(group, outputs), Dots::PATCHES)
}

pub fn in_batches(Range { start, end }: Range<u32>, most: u32) -> impl Iterator<Item = Range<u32>> {
    (start..end).step_by(most.max(1) as usize).map(move |first| first..end.min(first + most))
}

/// Fills the strips at column `k` of these patches, with at most `under_way` of them on their way at once.
#[task]
pub async fn send_matrix<T: Float>(
    pipe: &mut Sender<Strip<T>, Warp>,
    matrix: StripMatrix<T>,
    (patches, k): (Range<u32>, u32),
    under_way: Option<u32>,
) -> Option<()> {
    for row in patches.start * 2..patches.end * 2 {
        if let Some(most) = under_way {
            pipe.landed(most.saturating_sub(1)).await;
        }
        pipe.reserve().await?.fill(matrix.strip(row, k));
    }
    Some(())
}

#[task]
pub async fn send_vectors<T: Float>(
    pipe: &mut Sender<Strip<T>, Warp>,
    x: StripMatrix<T>,
    k: u32,
) -> Option<()> {
    for row in 0..1 + u32::from(x.rows() > STRIP_ROWS) {
        pipe.reserve().await?.fill(x.strip(row, k).reused());
    }
    Some(())
}

/// The stages that `send_vectors` filled. An `Option` of the vectors themselves would take twice their registers.
pub struct Sent<T: Float>(Stage<Strip<T>>, Option<Stage<Strip<T>>>);

impl<T: Float> Sent<T> {
    #[task]
    pub async fn recv(pipe: &mut Receiver<Strip<T>, Warpgroup>, rows: u32) -> Option<Self> {
        Some(Self(pipe.recv().await?, if rows > STRIP_ROWS { Some(pipe.recv().await?) } else { None }))
    }

    pub fn load(self, group: Warpgroup) -> Vectors<T> {
        Vectors::load(group, &self.0, self.1.as_deref())
    }
}

#[task]
pub async fn multiply<T: Float>(
    pipe: &mut Receiver<Strip<T>, Warpgroup>,
    dots: &mut Dots,
    x: &Vectors<T>,
    patches: u32,
) -> Option<()> {
    for index in 0..patches * 2 {
        let strip = pipe.recv().await?;
        dots.add(index, x, &strip);
    }
    Some(())
}
