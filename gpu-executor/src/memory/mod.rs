//! Views of global and shared memory, and who owns an output.

mod atomic;
mod board;
mod counter;
pub(crate) mod exchange;
mod list;
mod matrix;
mod order;
mod output;
mod schedule;
mod slice;
pub(crate) mod store;
mod tensor;
mod tensor_output;
mod thread_tiles;
mod tickets;
mod tile;
mod totals;

pub use atomic::{Atomic, AtomicInteger, Atomics, BlockAtomics, BlockScope, DeviceScope, Scope};
pub use board::{Board, Posted};
pub use counter::{Counter, Counters};
pub use exchange::{Exchange, ExchangeTile, Published};
pub use list::List;
pub use matrix::{GlobalTile, Matrix};
pub use order::{ColumnMajor, Order, RowMajor};
pub use output::{Output, OutputTile, OutputTiles};
pub use schedule::{Pairing, TileIndex, TileOrder};
pub use slice::{Chunk, Chunks, DisjointSlice, Run, Slice};
pub use store::Staging;
pub use tensor::{Tensor, TensorTile};
pub use tensor_output::{ClaimedTile, TensorOutput};
pub use thread_tiles::{DisjointTiles, ThreadTile};
pub use tickets::{Claims, Tickets};
pub use tile::{Tile, View};
pub use totals::Totals;
