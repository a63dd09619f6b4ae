//! The tensor cores. An MMA reads its operands as late as it may: when the warp waits for it.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use gpu_executor_abi::{ByteFloat, Format};

use super::block::is_portable;
use super::{float, mma, shared};
use crate::in_flight::{First, Operand, Product};
use crate::machine::{self, Machine};
use crate::race::Space;

/// Where the first operand is.
pub enum Source {
    /// Its descriptor, and whether it is transposed.
    Shared(u64, bool),
    Registers(Box<[[u32; 4]; 32]>),
}

/// Starts to add a product to `sums`, which it holds until then. `b` is a descriptor, and whether that is transposed.
pub fn start(
    sums: Rc<RefCell<dyn AsMut<[[f32; 32]]>>>,
    format: Format,
    (a, b): (Source, (u64, bool)),
    in_quadrants: bool,
) {
    assert!(
        format.bytes() == 2 || (matches!(a, Source::Shared(_, false)) && !b.1),
        "operands of 8 bits lie in shared memory, and cannot be transposed"
    );
    let shared = |(descriptor, transposed)| Operand { descriptor, format, transposed };
    let a = match a {
        Source::Shared(descriptor, transposed) => First::Shared(shared((descriptor, transposed))),
        Source::Registers(words) => First::Registers(Box::new(mma::unpack(format, *words))),
    };
    let in_quadrants = in_quadrants && is_portable();
    machine::with(|machine| {
        let issue = machine.check(|races| races.issue());
        machine.warp().products.open.push(Product { sums, a, b: shared(b), in_quadrants, issue });
    });
}

impl Operand {
    fn depth(&self) -> usize {
        32 / self.format.bytes() as usize
    }

    /// Where element `k` of a row of A, or of a column of B, lies.
    #[inline]
    fn address(&self, index: usize, k: usize) -> usize {
        let field = |shift: u32| (self.descriptor >> shift & 0x3fff) as usize * 16;
        let (start, leading, stride) = (field(0), field(16), field(32));
        let address = match self.transposed {
            false => start + index / 8 * stride + index % 8 * 128 + k * self.format.bytes() as usize,
            true => start + index / 64 * leading + k / 8 * stride + k % 8 * 128 + index % 64 * 2,
        };
        address ^ (address / 128 % 8 * 16)
    }

    /// The bytes of these rows or columns, in runs of 16.
    fn spans(&self, indices: Range<usize>) -> impl Iterator<Item = Range<u64>> {
        let (index_step, k_step) = if self.transposed { (8, 1) } else { (1, self.depth() / 2) };
        indices.step_by(index_step).flat_map(move |index| {
            (0..self.depth()).step_by(k_step).map(move |k| shared::span(self.address(index, k) as u32, 16))
        })
    }

    #[inline]
    fn get(&self, shared: &[u8], index: usize, k: usize) -> f32 {
        let address = self.address(index, k);
        match self.format {
            Format::E4M3 => ByteFloat::E4M3.widen(shared[address]),
            Format::E5M2 => ByteFloat::E5M2.widen(shared[address]),
            // 32 products of these add up exactly.
            Format::I8 => shared[address].cast_signed().into(),
            format => float::widen(format, u16::from_le_bytes([shared[address], shared[address + 1]])),
        }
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
    fn add(&self, machine: &mut Machine, sums: &mut [[f32; 32]], (first_row, left): (usize, usize)) {
        let columns = sums.len() * 2;
        if let Some(issue) = &self.issue {
            if let First::Shared(a) = &self.a {
                machine.check(|races| races.fetch(issue, Space::Shared, a.spans(first_row..first_row + 16)));
            }
            machine.check(|races| races.fetch(issue, Space::Shared, self.b.spans(left..left + columns)));
        }
        let shared = &machine.block().shared;
        let mut b = vec![0.0; self.b.depth() * columns];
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
                let all = &mut sums[column / 8 * 4 + row / 8 * 2 + column % 2][row % 8 * 4 + column % 8 / 2];
                *all = match self.b.format {
                    Format::I8 => f32::from_bits(all.to_bits().wrapping_add_signed(*sum as i32)),
                    _ => *all + sum,
                };
            }
        }
    }
}

pub fn fence() {
    // There the lanes load the operands, and need no fence.
    if is_portable() {
        super::copy::fence_shared();
    }
}

pub fn commit() {
    machine::with(|machine| machine.warp().products.commit());
}

pub fn wait(pending: usize) {
    machine::maybe_switch();
    machine::with(|machine| {
        for product in machine.warp().products.take_older(pending) {
            product.run(machine);
        }
    });
}
