//! Loads and stores of 1, 2 or 4 bytes in a shared array. The place is for the simulator's reports.

use core::panic::Location;

use super::shared::{self, absolute};

#[inline]
pub fn load(address: u32, bytes: u32, _: &Location) -> u32 {
    match bytes {
        1 => shared::load_byte(address),
        2 => shared::load_half(address),
        _ => shared::load(address),
    }
}

#[inline]
pub fn store(address: u32, bytes: u32, value: u32, _: &Location) {
    match bytes {
        1 => ptx!("st.shared.u8 [{}], {};", in(reg32) absolute(address), in(reg32) value),
        2 => ptx!("st.shared.u16 [{}], {};", in(reg32) absolute(address), in(reg32) value),
        _ => shared::store(address, value),
    }
}
