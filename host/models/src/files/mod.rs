//! Rows of numbers in `.npy`, CSV and TSV files, read and written a chunk at a time.

mod csv;
pub(crate) mod format;
pub(crate) mod npy;
mod npy_rows;
mod reader;
mod writer;

use std::io::Read;

pub use csv::{CsvOptions, Decimal};
pub use reader::Reader;
pub use writer::Writer;

/// Why a file cannot be used. The caller adds its path.
pub(crate) type Reason = String;

type Bytes = Box<dyn Read + Send>;

/// The UTF-8 of a text file, without its byte-order mark.
pub(crate) fn decoded<R: Read>(bytes: R) -> impl Read + use<R> {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Text from a file, made fit for a message of one line.
pub(crate) fn quote(text: &str) -> String {
    const LONGEST: usize = 120;
    let shown: String = text.chars().take(LONGEST).map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("`{shown}{}`", if text.chars().nth(LONGEST).is_some() { "..." } else { "" })
}

/// The first few, and how many more there are.
pub(crate) fn list(mut items: impl Iterator<Item = String>) -> String {
    let first = items.by_ref().take(12).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
