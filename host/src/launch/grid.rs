//! How many blocks and threads a launch has.

use gpu_executor::PerThread;
use gpu_executor::abi::{Image, Launched};
use gpu_executor_abi::{Shape, Taking};

use crate::Result;
use crate::error::invalid;

/// The blocks of a plain kernel's launch along three axes, and the threads of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchConfig {
    /// Blocks along x, y and z.
    pub grid_dim: (u32, u32, u32),
    /// Threads of a block along x, y and z.
    pub block_dim: (u32, u32, u32),
}

impl LaunchConfig {
    /// A thread for each of `count` elements, and up to 256 to spare.
    pub fn for_num_elems(count: u32) -> Self {
        Self { grid_dim: (count.div_ceil(256).max(1), 1, 1), block_dim: (256, 1, 1) }
    }

    /// A thread for each element of a matrix, as `thread::index_2d` numbers them, and some to spare.
    pub fn for_matrix(rows: u32, columns: u32) -> Self {
        let bands = rows.div_ceil(8).max(1);
        let layers = bands.div_ceil(MAX_BLOCKS[1]);
        Self {
            grid_dim: (columns.div_ceil(32).max(1), bands.div_ceil(layers), layers),
            block_dim: (32, 8, 1),
        }
    }
}

const MAX_BLOCKS: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_THREADS: [u32; 3] = [1024, 1024, 64];

/// As many threads as the launch's largest [`Partition`](crate::Partition) has tiles.
#[derive(Clone, Copy, Debug)]
pub struct PerTile;

/// As many blocks of a kernel with roles as the GPU runs at once, and no more than its outputs have pieces.
///
/// If the kernel has one role and its pieces are dealt, it gets up to 16 times as many. An SM that is ahead then takes more.
#[derive(Clone, Copy, Debug)]
#[doc(alias("occupancy"))]
pub struct AutoGrid;

/// More gain nothing, and each block takes time to start.
const WAVES: u32 = 16;

/// What a launch has found out, for its grid to go by.
pub struct Needs {
    /// Of the largest partition, and of the output with the most.
    pub(super) tiles: Option<u32>,
    pub(super) pieces: Option<u64>,
    /// How many blocks can run at once, if the grid asks.
    pub(super) room: u32,
    /// Whether blocks can wait for each other.
    pub(super) couples_blocks: bool,
}

/// The kinds of kernel that can be launched.
#[diagnostic::on_unimplemented(
    message = "a kernel with `#[requests]` is not launched: use `Device::resident`"
)]
pub trait Launchable: Sized + 'static {}

impl Launchable for Launched {}

impl Launchable for PerThread {}

/// What says how large a launch is: a number of blocks or [`AutoGrid`] for a kernel with roles, and a [`LaunchConfig`] or
/// [`PerTile`] for a plain one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no grid for this kernel",
    note = "a kernel with roles takes a `u32` of blocks or `AutoGrid`, and a plain one a `LaunchConfig` or `PerTile`"
)]
pub trait Grid<Mode>: Shaped<Mode> {}

impl<Mode, G: Shaped<Mode>> Grid<Mode> for G {}

/// Cannot be named outside this crate: a kernel with roles must have exactly the threads of its plan.
pub trait Shaped<Mode>: Copy + Send + Sync + 'static {
    const ASKS_FOR_ROOM: bool = false;

    fn shape(self, image: &Image, needs: Needs) -> Result<Shape>;
}

impl Shaped<Launched> for AutoGrid {
    const ASKS_FOR_ROOM: bool = true;

    fn shape(self, image: &Image, Needs { pieces, room, couples_blocks, .. }: Needs) -> Result<Shape> {
        let has =
            |taking| image.parameters.iter().any(|one| one.cutting.is_some_and(|cut| cut.taking == taking));
        let has_one_role = matches!((image.threads, image.grouped_warps), (32, 0) | (128, 4));
        let is_free = has(Taking::Dealt) && !has(Taking::Claimed) && !couples_blocks;
        let room = if has_one_role && is_free { room * WAVES } else { room };
        // The fewest that take as many rounds, so that the last round is a full one.
        let pieces = pieces.unwrap_or(room.into()).max(1);
        let blocks = pieces.div_ceil(pieces.div_ceil(room.max(1).into())) as u32;
        Ok(image.shape(if image.paired { (blocks / 2 * 2).max(2) } else { blocks }))
    }
}

impl Shaped<Launched> for u32 {
    fn shape(self, image: &Image, _: Needs) -> Result<Shape> {
        if image.paired && self % 2 == 1 {
            return invalid(format!(
                "`{}` has a paired pipe, so it needs an even number of blocks, not {self}",
                image.name
            ));
        }
        Ok(image.shape(self))
    }
}

impl Shaped<PerThread> for LaunchConfig {
    fn shape(self, _: &Image, _: Needs) -> Result<Shape> {
        Ok(Shape { blocks: self.grid_dim.into(), threads: self.block_dim.into() })
    }
}

impl Shaped<PerThread> for PerTile {
    fn shape(self, image: &Image, needs: Needs) -> Result<Shape> {
        match needs.tiles {
            Some(tiles) => LaunchConfig::for_num_elems(tiles).shape(image, needs),
            None => invalid(format!("`PerTile` needs a partition, and `{}` takes none", image.name)),
        }
    }
}

/// Gives the number of blocks, if a GPU can run this shape.
pub(crate) fn check(Shape { blocks, threads }: Shape) -> Result<u32> {
    let count = |sizes: [u32; 3], most: [u32; 3]| {
        let fit = sizes.iter().zip(most).all(|(size, most)| (1..=most).contains(size));
        sizes.into_iter().try_fold(1, u32::checked_mul).filter(|&count| fit && count <= most[0])
    };
    match (count(blocks, MAX_BLOCKS), count(threads, MAX_THREADS)) {
        (Some(count), Some(_)) => Ok(count),
        (None, _) => invalid(format!(
            "a grid has 1 to {} blocks, and at most 65535 along y or z, not {blocks:?}",
            MAX_BLOCKS[0]
        )),
        (_, None) => {
            invalid(format!("a block has 1 to 1024 threads, and at most 64 along z, not {threads:?}"))
        }
    }
}
