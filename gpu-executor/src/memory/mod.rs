//! Views of global and shared memory, and who owns an output.

pub(crate) mod array;
mod atomic;
mod counter;
mod cut;
pub(crate) mod exchange;
mod list;
mod matrix;
mod order;
pub(crate) mod output;
mod piece;
mod region;
mod schedule;
#[cfg(not(target_arch = "nvptx64"))]
mod shapes;
mod slice;
pub(crate) mod store;
mod tensor;
mod tensor_output;
mod thread_tiles;
mod tile;
mod totals;

pub use array::{Items, SharedArray};
pub use atomic::{Atomic, AtomicInteger, Atomics, BlockAtomics, BlockScope, DeviceScope, Scope, SharedScope};
pub use counter::{Counter, Counters};
pub use cut::{ByRows, ByTiles, Claimed, Contiguous, Cut, Indexed, Uncut};
pub use exchange::{Exchange, ExchangeTile, Published};
pub use list::List;
pub use matrix::{GlobalTile, Matrix};
pub use order::{AnyOrder, ColumnMajor, EitherOrder, Order, RowMajor};
pub use output::{Output, OutputTile, OutputTiles};
pub use piece::{Claims, Piece};
pub use region::{Deal, Region};
pub use schedule::{Pairing, TileIndex, TileOrder};
pub use slice::{DisjointSlice, Run, Slice};
pub use store::Staging;
pub use tensor::{Tensor, TensorTile};
pub use tensor_output::{ClaimedTile, TensorOutput};
pub use thread_tiles::{DisjointTiles, ThreadTile};
pub use tile::{Tile, View};
pub use totals::Totals;
