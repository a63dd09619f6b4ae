//! Copies and MMAs that have been issued, and have not ended.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use gpu_executor_abi::{Format, TensorMap};

use crate::race::Issue;

/// A box of a matrix, and its place in shared memory.
#[derive(Clone)]
pub struct Store {
    pub shared: u32,
    pub map: TensorMap,
    pub row: u32,
    pub column: u32,
    pub issue: Option<Issue>,
}

/// 16 bytes that a lane copies, and their place in shared memory.
pub struct Unit(pub u32, pub [u8; 16]);

pub struct Load {
    pub cargo: Cargo,
    pub block: usize,
    pub barrier: u32,
}

pub enum Cargo {
    Box(Store),
    Units(Vec<Unit>, Option<Issue>),
    /// Bytes of global memory, and where they go.
    Run(Range<u64>, u32, Option<Issue>),
}

pub struct Product {
    pub sums: Rc<RefCell<dyn AsMut<[[f32; 32]]>>>,
    pub a: First,
    pub b: Operand,
    pub in_quadrants: bool,
    pub issue: Option<Issue>,
}

pub enum First {
    Shared(Operand),
    /// This warp's rows.
    Registers(Box<[[f32; 16]; 16]>),
}

pub struct Operand {
    pub descriptor: u64,
    pub format: Format,
    pub transposed: bool,
}
