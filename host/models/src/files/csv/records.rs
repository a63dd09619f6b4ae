//! Cuts text into rows of cells.

use std::io::BufRead;

use csv_core::{ReadFieldResult, ReaderBuilder};

use crate::files::Reason;
use crate::limits::CSV_ROW_BYTES as LIMIT;

const NO_TEXT: &str = "it is neither a .npy file nor text in UTF-8, or in UTF-16 with a byte-order mark";

/// A row, other than a blank line.
#[derive(Default)]
pub struct Record {
    /// The lines on which it starts and ends, counted from 1.
    pub lines: (u64, u64),
    /// Its trimmed cells, each with a zero byte after it. So it takes about as much memory as its text.
    pub text: String,
    /// How many cells it has: in all, and up to the last that holds anything.
    pub all: usize,
    pub len: usize,
}

impl Record {
    pub fn cells(&self) -> impl Iterator<Item = &str> + Clone {
        self.text.split('\0').take(self.len)
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> + Clone {
        self.cells().filter(|cell| !cell.is_empty())
    }

    /// How many empty cells it starts with.
    pub fn indent(&self) -> usize {
        self.cells().take_while(|cell| cell.is_empty()).count()
    }

    pub fn width(&self) -> usize {
        self.len - self.indent()
    }
}

pub struct Records<R> {
    text: R,
    parser: csv_core::Reader,
    /// A run of spaces is one delimiter.
    is_spaced: bool,
    /// The parser counts only line feeds, and a line can end in any way. `last` is the byte before.
    line: u64,
    last: u8,
}

impl<R: BufRead> Records<R> {
    pub fn new(text: R, delimiter: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(delimiter).build();
        Self { text, parser, is_spaced: delimiter == b' ', line: 1, last: 0 }
    }

    /// `None` at the end.
    pub fn read(&mut self) -> Result<Option<Record>, Reason> {
        let (mut record, mut cell, mut piece, mut bytes) = (Record::default(), Vec::new(), [0; 256], 0);
        loop {
            let input = self.text.fill_buf().map_err(|error| error.to_string())?;
            // The parser takes the end of the file for that of a quote. A line end tells them apart.
            let (has_ended, input) = if input.is_empty() { (true, &b"\n"[..]) } else { (false, input) };
            let (result, read, written) = self.parser.read_field(input, &mut piece);
            for &byte in &input[..read] {
                match (std::mem::replace(&mut self.last, byte), byte) {
                    (b'\r', b'\n') => {}
                    (_, b'\r' | b'\n') => self.line += 1,
                    _ if record.lines.0 == 0 => record.lines = (self.line, self.line),
                    _ => record.lines.1 = self.line,
                }
                bytes += u64::from(record.lines.0 > 0);
            }
            self.text.consume(if has_ended { 0 } else { read });
            cell.extend_from_slice(&piece[..written]);
            let row = record.lines.0;
            match result {
                _ if piece[..written].contains(&0) => return Err(NO_TEXT.into()),
                _ if bytes > LIMIT => {
                    return Err(format!("row {row} passes the limit of {LIMIT} bytes: is a quote open?"));
                }
                ReadFieldResult::Field { record_end } => {
                    self.push(&mut record, &String::from_utf8_lossy(&cell));
                    cell.clear();
                    if record_end {
                        return Ok(Some(record));
                    }
                }
                _ if has_ended && bytes > 0 => return Err(format!("a quote in row {row} is never closed")),
                _ if has_ended => return Ok(None),
                _ => {}
            }
        }
    }

    fn push(&self, record: &mut Record, cell: &str) {
        // The last is how DOS ended a file.
        let cell = cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\u{feff}' | '\x1a'));
        // pandas saves an index under this name once it has read it back.
        let cell = if record.all == 0 && cell == "Unnamed: 0" { "" } else { cell };
        if !(self.is_spaced && cell.is_empty()) {
            record.text.extend([cell, "\0"]);
            record.all += 1;
            record.len = if cell.is_empty() { record.len } else { record.all };
        }
    }
}
