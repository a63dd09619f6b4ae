//! Loads and stores in shared memory.

use std::array::from_fn;
use std::ops::Range;

use crate::machine::{self, Machine};
use crate::race::{Gate, Space, Use};

pub fn check_start() {}

#[inline]
pub fn absolute(offset: u32) -> u32 {
    offset
}

/// The `N` bytes at an address of the current block, which must be aligned to them.
#[inline]
pub(crate) fn bytes<const N: usize>(machine: &mut Machine, address: u32) -> &mut [u8; N] {
    let address = address as usize;
    assert!(address.is_multiple_of(N), "misaligned shared memory access");
    let rest = machine.block().shared.get_mut(address..);
    rest.and_then(|rest| rest.first_chunk_mut()).expect("shared memory access out of range")
}

#[inline]
pub(crate) fn span(address: u32, len: usize) -> Range<u64> {
    address.into()..u64::from(address) + len as u64
}

#[inline]
fn read<const N: usize>(address: u32) -> [u8; N] {
    machine::with(|machine| {
        machine.check(|races| races.access(Space::Shared, span(address, N), Use::Read, false));
        *bytes(machine, address)
    })
}

#[inline]
fn write<const N: usize>(address: u32, value: [u8; N]) {
    machine::with(|machine| {
        if machine.races.is_some() {
            let is_repeat =
                machine.block().shared.get(address as usize..address as usize + N) == Some(&value[..]);
            machine.check(|races| races.access(Space::Shared, span(address, N), Use::Write, is_repeat));
        }
        *bytes(machine, address) = value;
    });
}

#[inline]
pub fn load(address: u32) -> u32 {
    u32::from_le_bytes(read(address))
}

pub use load as load_field;

#[inline]
pub fn load_byte(address: u32) -> u32 {
    u8::from_le_bytes(read(address)).into()
}

#[inline]
pub fn load_half(address: u32) -> u32 {
    u16::from_le_bytes(read(address)).into()
}

#[inline]
pub fn load_four(address: u32) -> [u32; 4] {
    bytemuck::cast(read::<16>(address))
}

/// `N` bytes at each lane's address plus `offset`.
#[inline(always)]
fn load_each<const N: usize, T: bytemuck::Pod>(addresses: &[u32; 32], offset: u32) -> [T; 32] {
    machine::with(|machine| {
        let units = units::<N>(machine, addresses, offset, Use::Read);
        addresses.map(|address| bytemuck::pod_read_unaligned(&units[address as usize / N]))
    })
}

#[inline(never)]
pub fn load_fours(addresses: &[u32; 32], offset: u32) -> [[u32; 4]; 32] {
    load_each::<16, _>(addresses, offset)
}

#[inline(never)]
pub fn load_twos(addresses: &[u32; 32], offset: u32) -> [[u32; 2]; 32] {
    load_each::<8, _>(addresses, offset)
}

#[inline(never)]
pub fn store_fours(addresses: &[u32; 32], words: &[[u32; 4]; 32]) {
    machine::with(|machine| {
        let units = units::<16>(machine, addresses, 0, Use::Write);
        addresses.iter().zip(words).for_each(|(&at, &words)| units[at as usize / 16] = bytemuck::cast(words));
    });
}

/// Checks an access to `N` bytes by each lane, and gives the block's memory from `offset` on in such units.
#[inline(always)]
fn units<'a, const N: usize>(
    machine: &'a mut Machine,
    addresses: &[u32; 32],
    offset: u32,
    what: Use,
) -> &'a mut [[u8; N]] {
    let bits = addresses.iter().fold(offset, |all, address| all | address);
    assert!(bits.is_multiple_of(N as u32), "misaligned shared memory access");
    let room = machine.block().shared.len().saturating_sub(offset as usize + N - 1) as u32;
    let is_inside = addresses.iter().fold(true, |all, &address| all & (address < room));
    assert!(is_inside, "shared memory access out of range");
    machine.check(|races| {
        addresses
            .iter()
            .for_each(|address| races.access(Space::Shared, span(address + offset, N), what, false));
    });
    machine.block().shared[offset as usize..].as_chunks_mut().0
}

#[inline]
pub fn load_two(address: u32) -> [u32; 2] {
    bytemuck::cast(read::<8>(address))
}

#[inline]
pub fn store_four(address: u32, values: [u32; 4]) {
    write::<16>(address, bytemuck::cast(values));
}

pub fn load_matrices(addresses: &[u32; 32], is_transposed: bool) -> [[u32; 4]; 32] {
    let rows: [[u16; 8]; 32] = load_each::<16, _>(addresses, 0);
    let half = |matrix: usize, row: usize, column: usize| match is_transposed {
        true => rows[matrix * 8 + column][row],
        false => rows[matrix * 8 + row][column],
    };
    from_fn(|lane| {
        from_fn(|matrix| bytemuck::cast([0, 1].map(|next| half(matrix, lane / 4, lane % 4 * 2 + next))))
    })
}

pub fn store_matrices(addresses: [u32; 32], words: [[u32; 4]; 32], is_transposed: bool) {
    for (lane, address) in addresses.into_iter().enumerate() {
        let (row, matrix) = (lane % 8, lane / 8);
        let across = |column: usize| words[column * 4 + row / 2][matrix] >> (row % 2 * 16) & 0xffff;
        let word = |word: usize| match is_transposed {
            false => words[row * 4 + word][matrix],
            true => across(2 * word) | across(2 * word + 1) << 16,
        };
        store_four(address, from_fn(word));
    }
}

#[inline]
pub fn store(address: u32, value: u32) {
    write(address, value.to_le_bytes());
}

#[inline]
pub fn store_two(address: u32, values: [u32; 2]) {
    write::<8>(address, bytemuck::cast(values));
}

pub fn load_acquire(address: u32) -> u32 {
    machine::maybe_switch();
    let value = load_relaxed_if(true, address);
    machine::with(|machine| {
        machine.spin.look(address.into(), value.into());
        machine.check(|races| races.acquire(Gate::Word(address)));
    });
    value
}

pub fn load_relaxed_if(condition: bool, address: u32) -> u32 {
    let load = |machine: &mut Machine| {
        machine.check(|races| races.expect_written(address));
        u32::from_le_bytes(*bytes(machine, address))
    };
    if condition { machine::with(load) } else { 0 }
}

pub fn take_byte(address: u32) -> bool {
    machine::with(|machine| std::mem::take(bytes(machine, address)) != [0])
}

pub fn is_set(address: u32) -> bool {
    machine::with(|machine| *bytes(machine, address) != [0])
}

pub fn set_byte(address: u32) {
    machine::change(|machine| *bytes(machine, address) = [1]);
}

/// What an atomic operation orders, as its twin on the GPU has it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    Relaxed,
    Acquire,
    Release,
    Both,
    /// These two are stores, which cut off what earlier changes released.
    RelaxedStore,
    ReleaseStore,
}

/// Changes a word in one step if `f` gives a value, and gives what it was.
fn update(address: u32, order: Order, f: impl FnOnce(u32) -> Option<u32>) -> u32 {
    machine::maybe_switch();
    machine::with(|machine| {
        let word = bytes(machine, address);
        let old = u32::from_le_bytes(*word);
        let new = f(old);
        *word = new.unwrap_or(old).to_le_bytes();
        machine.changes += u64::from(new.is_some_and(|new| new != old));
        machine.spin.look(address.into(), old.into());
        machine.check(|races| {
            let gate = Gate::Word(address);
            if !matches!(order, Order::RelaxedStore | Order::ReleaseStore) {
                races.expect_written(address);
            }
            if matches!(order, Order::Acquire | Order::Both) {
                races.acquire(gate);
            }
            if new.is_some() {
                races.access(Space::Shared, span(address, 4), Use::Update, false);
                match order {
                    Order::Release | Order::Both => races.release(gate, false),
                    Order::ReleaseStore => races.release(gate, true),
                    Order::RelaxedStore => races.pass(None, gate),
                    Order::Relaxed | Order::Acquire => {}
                }
            }
        });
        old
    })
}

pub fn store_once(address: u32, value: u32) {
    update(address, Order::RelaxedStore, |_| Some(value));
}

pub fn release_once(address: u32, value: u32) {
    update(address, Order::ReleaseStore, |_| Some(value));
}

pub fn add_if(condition: bool, address: u32, value: u32) {
    if condition {
        add_once(address, value);
    }
}

pub fn or_once(address: u32, bits: u32) {
    update(address, Order::Release, |word| Some(word | bits));
}

pub fn count_once(address: u32) {
    update(address, Order::Relaxed, |word| Some(word.wrapping_add(1)));
}

pub fn add_once(address: u32, value: u32) {
    update(address, Order::Release, |word| Some(word.wrapping_add(value)));
}

pub fn fetch_or_once(address: u32, bits: u32) -> u32 {
    update(address, Order::Both, |word| Some(word | bits))
}

pub fn fetch_and_once(address: u32, bits: u32) -> u32 {
    update(address, Order::Both, |word| Some(word & bits))
}

pub fn fetch_add_once(address: u32, value: u32) -> u32 {
    update(address, Order::Both, |word| Some(word.wrapping_add(value)))
}

pub fn compare_swap_once(address: u32, expected: u32, new: u32) -> u32 {
    update(address, Order::Both, |word| (word == expected).then_some(new))
}

pub fn acquire_once(address: u32, expected: u32, new: u32) -> u32 {
    update(address, Order::Acquire, |word| (word == expected).then_some(new))
}

pub fn generic(offset: u32) -> u64 {
    machine::with(|machine| machine.block().shared.as_mut_ptr() as u64 + u64::from(offset))
}
