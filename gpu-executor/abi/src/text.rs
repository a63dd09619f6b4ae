//! A message as words: its template, the count of its arguments, and each of those after its kind.
//!
//! A text is its length and then its bytes, four to a word. A number is two words. A template with no
//! arguments is the message itself, braces and all.

pub const TEXT: u32 = 0;
pub const BOOL: u32 = 1;
pub const CHAR: u32 = 2;
pub const F32: u32 = 3;
pub const F64: u32 = 4;
pub const UNSIGNED: u32 = 5;
/// Plus its size in bytes, which its hexadecimal form shows.
pub const SIGNED: u32 = 8;

/// Longer texts are cut, so that the longest line fits the log.
const TEXT_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Number(u32, u64),
    Text(&'a str),
}

#[inline(always)]
pub fn write(template: &str, arguments: &[Argument], put: &mut impl FnMut(u32)) {
    write_text(template, put);
    put(arguments.len() as u32);
    for argument in arguments {
        match *argument {
            Argument::Number(kind, bits) => _ = [kind, bits as u32, (bits >> 32) as u32].map(&mut *put),
            Argument::Text(text) => {
                put(TEXT);
                write_text(text, put);
            }
        }
    }
}

#[inline]
pub fn write_text(text: &str, put: &mut impl FnMut(u32)) {
    let bytes = &text.as_bytes()[..text.len().min(TEXT_BYTES)];
    put(bytes.len() as u32);
    for four in bytes.chunks(4) {
        put(four.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)));
    }
}
