//! The tensor cores. A multiply reads its operands as late as it may: when the warp waits for it.

use core::cell::RefCell;
use core::ops::Range;
use std::boxed::Box;
use std::rc::Rc;
use std::vec;

use super::machine::{self, Machine};
use super::race::{Issue, Space};
use super::{Lanes, float, mma, per_lane, shared};
use crate::arch::{Format, Multiply, Step};

pub trait Registers: Copy + AsRef<[Lanes<f32>]> + AsMut<[Lanes<f32>]> + 'static {
    fn zeroed() -> Self;
    fn each_block(f: impl FnMut(usize));
}

impl<const LEN: usize> Registers for [Lanes<f32>; LEN] {
    fn zeroed() -> Self {
        [per_lane(|_| 0.0); LEN]
    }

    fn each_block(f: impl FnMut(usize)) {
        (0..LEN / 4).for_each(f);
    }
}

/// Registers that multiplies in flight may be writing. Each of those holds a reference.
pub struct Sums<R>(Rc<RefCell<R>>);

impl<R: Registers> Sums<R> {
    pub fn new(registers: R) -> Self {
        Self(Rc::new(RefCell::new(registers)))
    }

    pub fn multiply<M: Multiply>(&mut self, a: u64, b: u64, _: Step) {
        self.start::<M>(
            First::Shared(Operand { descriptor: a, format: M::FORMAT, transposed: M::A_TRANSPOSED }),
            b,
        );
    }

    pub fn multiply_registers<M: Multiply>(&mut self, a: Lanes<[u32; 4]>, b: u64) {
        self.start::<M>(First::Registers(Box::new(mma::unpack(M::FORMAT, a))), b);
    }

    fn start<M: Multiply>(&mut self, a: First, b: u64) {
        let product = Product {
            sums: self.0.clone(),
            a,
            b: Operand { descriptor: b, format: M::FORMAT, transposed: M::B_TRANSPOSED },
            in_quadrants: M::IN_QUADRANTS && super::is_portable(),
            issue: machine::with(|machine| machine.check(|races| races.issue())),
        };
        machine::with(|machine| machine.warp().products.open.push(product));
    }

    pub fn with<T>(&mut self, f: impl FnOnce(&mut R) -> T) -> T {
        f(Rc::get_mut(&mut self.0).expect("sums were used while a multiply was writing them").get_mut())
    }
}

pub struct Product {
    sums: Rc<RefCell<dyn AsMut<[Lanes<f32>]>>>,
    a: First,
    b: Operand,
    in_quadrants: bool,
    issue: Option<Issue>,
}

enum First {
    Shared(Operand),
    /// This warp's rows.
    Registers(Box<[[f32; 16]; 16]>),
}

struct Operand {
    descriptor: u64,
    format: Format,
    transposed: bool,
}

impl Operand {
    /// Where element `k` of a row of A, or of a column of B, lies.
    #[inline]
    fn address(&self, index: usize, k: usize) -> usize {
        let field = |shift: u32| (self.descriptor >> shift & 0x3fff) as usize * 16;
        let (start, leading, stride) = (field(0), field(16), field(32));
        let address = match self.transposed {
            false => start + index / 8 * stride + index % 8 * 128 + k * 2,
            true => start + index / 64 * leading + k / 8 * stride + k % 8 * 128 + index % 64 * 2,
        };
        address ^ (address / 128 % 8 * 16)
    }

    /// The bytes of these rows or columns, in runs of eight elements.
    fn spans(&self, indices: Range<usize>) -> impl Iterator<Item = Range<u64>> {
        let (index_step, k_step) = if self.transposed { (8, 1) } else { (1, 8) };
        indices.step_by(index_step).flat_map(move |index| {
            (0..16).step_by(k_step).map(move |k| shared::span(self.address(index, k) as u32, 16))
        })
    }

    #[inline]
    fn get(&self, shared: &[u8], index: usize, k: usize) -> f32 {
        let address = self.address(index, k);
        float::widen(self.format, u16::from_le_bytes([shared[address], shared[address + 1]]))
    }
}

impl Product {
    fn run(self, machine: &mut Machine) {
        let (warp, mut sums) = (machine.current.1 % 4, self.sums.borrow_mut());
        let sums = sums.as_mut();
        if !self.in_quadrants {
            return self.add(machine, sums, (warp * 16, 0));
        }
        let half = sums.len() / 2;
        for (lower, sums) in sums.chunks_mut(half).enumerate() {
            self.add(machine, sums, (warp / 2 * 32 + lower * 16, warp % 2 * half * 2));
        }
    }

    /// Computes 16 rows, of as many columns as `sums` hold.
    fn add(&self, machine: &mut Machine, sums: &mut [Lanes<f32>], (first_row, left): (usize, usize)) {
        let columns = sums.len() * 2;
        if let Some(issue) = &self.issue {
            if let First::Shared(a) = &self.a {
                machine.check(|races| races.fetch(issue, Space::Shared, a.spans(first_row..first_row + 16)));
            }
            machine.check(|races| races.fetch(issue, Space::Shared, self.b.spans(left..left + columns)));
        }
        let shared = &machine.block().shared;
        let mut b = vec![0.0; 16 * columns];
        for (k, b) in b.chunks_mut(columns).enumerate() {
            b.iter_mut().enumerate().for_each(|(column, b)| *b = self.b.get(shared, left + column, k));
        }
        let mut line = vec![0.0f32; columns];
        for row in 0..16 {
            line.fill(0.0);
            for (k, b) in b.chunks(columns).enumerate() {
                let a = match &self.a {
                    First::Shared(a) => a.get(shared, first_row + row, k),
                    First::Registers(a) => a[row][k],
                };
                line.iter_mut().zip(b).for_each(|(sum, b)| *sum += a * b);
            }
            for (column, sum) in line.iter().enumerate() {
                sums[column / 8 * 4 + row / 8 * 2 + column % 2].0[row % 8 * 4 + column % 8 / 2] += sum;
            }
        }
    }
}

pub fn pin(_: &mut Lanes<[u32; 4]>) {}

pub fn fence() {
    // There the lanes load the operands, and need no fence.
    if super::is_portable() {
        super::copy::fence_shared();
    }
}

pub fn defer_wait() {}

pub fn copy_operand(words: Lanes<[u32; 4]>) -> Lanes<[u32; 4]> {
    words
}

pub fn commit() {
    machine::with(|machine| machine.warp().products.commit());
}

pub fn wait<const PENDING: usize>() {
    machine::maybe_switch();
    machine::with(|machine| {
        for product in machine.warp().products.take_older(PENDING) {
            product.run(machine);
        }
    });
}
