//! CSV and TSV, as spreadsheets and people write them.
//!
//! The file's first rows tell its delimiter, its decimal mark and where its data starts. Whatever could be read in two
//! ways is an error, which names the option that settles it.

mod numbers;
mod records;
mod table;

use std::cmp::Ordering;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::iter::from_fn;

pub use numbers::Decimal;
use numbers::{Numbers, is_number};
use records::{Record, Records};
pub use table::CsvOptions;
use table::{Table, is_remark};

use super::{Bytes, Reason, decoded};

/// Of those that read a file equally well, the last is taken.
const DELIMITERS: [u8; 5] = *b" ,|;\t";
/// How many rows are looked at first, apart from comments. Past so many bytes, four will do.
const HEAD: (usize, usize) = (100, 1 << 20);

pub struct CsvRows {
    rows: Box<dyn Iterator<Item = Result<Record, Reason>> + Send>,
    numbers: Numbers,
    pub table: Table,
    /// Where the last row has ended, and the first one since the last sample that may be a sample with no values.
    line: u64,
    gap: Option<u64>,
    samples: usize,
}

impl CsvRows {
    pub fn new(bytes: Bytes, columns: Option<usize>, options: CsvOptions) -> Result<Self, Reason> {
        let (mut text, mut start) = (decoded(bytes), Vec::new());
        (&mut text).take(1 << 16).read_to_end(&mut start).map_err(|error| error.to_string())?;
        let is_one_column = columns == Some(1) && options.decimal == Some(Decimal::Comma);
        let candidates = DELIMITERS[if is_one_column { 2 } else { 0 }..].iter().copied();
        let delimiter = candidates.max_by_key(|&delimiter| score(&start, delimiter)).unwrap_or(b',');

        let mut records = Records::new(BufReader::new(Cursor::new(start).chain(text)), delimiter);
        let mut head = read_head(&mut records, options.subheaders)?;
        let table = Table::find(&Vec::from_iter(head.iter().filter(|row| row.len > 0)), columns, options)?;
        head.retain(|row| row.lines.0 > table.above);
        let cells = || head.iter().flat_map(|row| row.cells().skip(table.margin).take(table.columns));
        let known = options.decimal.or_else(|| cells().find_map(numbers::shown_by));
        let usual = if delimiter == b';' { Decimal::Comma } else { Decimal::Point };
        let numbers = Numbers { known, usual, is_given: options.decimal.is_some() };
        let rows = Box::new(head.into_iter().map(Ok).chain(from_fn(move || records.read().transpose())));
        Ok(Self { rows, numbers, line: table.above, table, gap: None, samples: 0 })
    }

    /// Appends up to `most` rows, and gives their number.
    pub fn read(&mut self, most: usize, values: &mut Vec<f32>) -> Result<usize, Reason> {
        let (before, &Table { columns, has_header, has_title, .. }) = (self.samples, &self.table);
        while self.samples - before < most {
            let Some(row) = self.rows.next().transpose()? else {
                // A spreadsheet pads its end with several.
                self.gap.filter(|&gap| gap == self.line).map_or(Ok(0), empty)?;
                self.table.skipped.extend(self.gap.take().map(|gap| format!("empty rows from row {gap} on")));
                break;
            };
            let (line, is_within) = (row.lines.0, self.samples > 0 || has_header);
            let blank = (columns == 1 && is_within && line > self.line + 1).then_some(self.line + 1);
            let hollow = (row.len == 0 && row.all == columns && (is_within || !has_title)).then_some(line);
            self.gap = self.gap.or(blank).or(hollow).filter(|_| !self.table.skips_empty_rows);
            self.line = row.lines.1;
            if row.len > 0 && !self.table.is_comment(&row) {
                self.gap.map_or(Ok(0), empty)?;
                self.parse(&row, values).map_err(|why| format!("row {line}{why}{}", self.advice(&row)))?;
                self.samples += 1;
            }
        }
        Ok(self.samples - before)
    }

    /// An error completes "row 1".
    fn parse(&mut self, row: &Record, values: &mut Vec<f32>) -> Result<(), String> {
        let Table { margin, columns, has_header, .. } = self.table;
        if !has_header && row.indent() < margin {
            return Err(format!(", column {} has a value, where earlier rows have none", row.indent() + 1));
        }
        for (column, cell) in (1..).zip(row.cells()).skip(margin).take(columns) {
            values.push(self.numbers.read(cell).map_err(|problem| format!(", column {column} {problem}"))?);
        }
        let found = row.len.saturating_sub(margin);
        let mismatch = || format!("has {found} columns, but the model's first layer takes {columns}");
        match found.cmp(&columns) {
            Ordering::Equal => Ok(()),
            Ordering::Less => Err(format!(", column {} is empty: the row {}", row.len + 1, mismatch())),
            _ if columns == 1 => Err(format!(" {}. For decimal commas, give --decimal comma", mismatch())),
            _ => Err(format!(" {}", mismatch())),
        }
    }

    /// What may mend a bad row.
    fn advice(&self, row: &Record) -> &'static str {
        let Table { margin, columns, has_header, .. } = self.table;
        match self.samples {
            1.. if is_remark(row) => ". A comment cannot have as many cells as a sample",
            _ if row.len == margin + columns + 1 && columns > 1 => ". An index is left out only if unnamed",
            0 if has_header && !row.filled().any(is_number) => ". For a header of two rows, give --header 2",
            0 | 1 if !has_header => ". If the first full row is a header, give --header yes",
            _ => "",
        }
    }
}

fn empty(row: u64) -> Result<usize, Reason> {
    Err(format!("row {row} is empty, as a sample with no values is: fill it in, or give --skip-empty-rows"))
}

fn read_head(records: &mut Records<impl BufRead>, more: usize) -> Result<Vec<Record>, Reason> {
    let (mut head, mut rows, mut bytes) = (Vec::new(), 0usize, 0);
    while (rows.saturating_sub(more) < HEAD.0 && (bytes < HEAD.1 || head.len() < 4))
        && let Some(row) = records.read()?
    {
        (rows, bytes) = (rows + usize::from(row.len > 0 && !is_remark(&row)), bytes + row.text.len() + 1);
        head.push(row);
    }
    Ok(head)
}

/// Rows of nothing but numbers count most, then numbers, then any cell.
fn score(start: &[u8], delimiter: u8) -> (usize, usize, usize) {
    let mut records = Records::new(start, delimiter);
    let rows = from_fn(|| records.read().ok()?).filter(|row| row.len > 0 && !is_remark(row));
    rows.take(HEAD.0).fold((0, 0, 0), |(rows, all_numbers, all_cells), row| {
        let (numbers, cells) = (row.filled().filter(|cell| is_number(cell)).count(), row.filled().count());
        (rows + usize::from(numbers == cells), all_numbers + numbers, all_cells + cells)
    })
}
