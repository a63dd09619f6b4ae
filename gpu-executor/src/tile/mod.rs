//! Tiles in registers: loads, arithmetic, reductions, MMA and stores.

mod accumulator;
mod deferred;
mod exact;
mod fragment;
mod global;
mod issue;
mod layout;
mod mma;
mod operators;
mod parcel;
mod product;
mod quadrants;
mod reduce;
mod register;
mod reply;
mod rows;
mod runs;
mod scan;
mod store;
mod warp;

pub use accumulator::Accumulator;
pub use deferred::Deferred;
pub use layout::{Columns, Dense, Layout, Mma, RowLayout, Width};
pub use mma::Operand;
pub use parcel::Parcel;
pub use product::{InFlight, Product, TwoInFlight};
pub use register::{DenseTile, Fragment, RegisterTile};
pub use rows::RowValues;
