//! Tiles in registers: loads, arithmetic, reductions, MMA and stores.

mod accumulator;
mod exact;
mod fragment;
mod issue;
mod parcel;
mod product;
mod quadrants;
mod reduce;
mod register;
mod reply;
mod store;

pub use accumulator::Accumulator;
pub use parcel::Parcel;
pub use product::{InFlight, Product, TwoInFlight};
pub use reduce::RowValues;
pub use register::{Columns, Fragment, Operand, RegisterTile, Width};
