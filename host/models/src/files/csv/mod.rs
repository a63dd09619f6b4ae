//! CSV and TSV, as spreadsheets and people write them.
//!
//! The file's first rows tell its delimiter, its decimal mark and where its data starts. Whatever could be read in two
//! ways is an error, which names the option that settles it.

mod numbers;
mod records;
mod table;

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Cursor, Read};

pub use numbers::Decimal;
use numbers::Numbers;
use records::{Record, Records};
pub use table::CsvOptions;
use table::{Table, is_remark};

use super::{Reason, decoded};

/// Of those that read a file equally well, the last is taken.
const DELIMITERS: [u8; 5] = *b" ,|;\t";
/// How many rows are looked at first, apart from comments. Past so many bytes, four will do.
const HEAD: (usize, usize) = (100, 1 << 20);

pub struct CsvRows {
    head: VecDeque<Record>,
    records: Records<Box<dyn BufRead + Send>>,
    numbers: Numbers,
    pub table: Table,
    skips_empty_rows: bool,
    /// Where the last row has ended, and the first one since the last sample that may be a sample with no values.
    line: u64,
    gap: Option<u64>,
    samples: u64,
}

impl CsvRows {
    pub fn new(
        bytes: Box<dyn Read + Send>,
        columns: Option<usize>,
        options: CsvOptions,
    ) -> Result<Self, Reason> {
        let (mut text, mut start) = (decoded(bytes), Vec::new());
        (&mut text).take(1 << 16).read_to_end(&mut start).map_err(|error| error.to_string())?;
        let is_one_column = columns == Some(1) && options.decimal == Some(Decimal::Comma);
        let candidates =
            DELIMITERS.into_iter().filter(|delimiter| !(is_one_column && b", ".contains(delimiter)));
        let delimiter = candidates.max_by_key(|&delimiter| score(&start, delimiter)).unwrap_or(b',');

        let text: Box<dyn BufRead + Send> = Box::new(BufReader::new(Cursor::new(start).chain(text)));
        let mut records = Records::new(text, delimiter);
        let head = read_head(&mut records, options.subheaders)?;
        let table = Table::find(&Vec::from_iter(head.iter().filter(|row| row.len > 0)), columns, options)?;
        let head: VecDeque<_> = head.into_iter().filter(|row| row.lines.0 > table.above).collect();
        let cells = head.iter().flat_map(|row| row.cells().skip(table.margin).take(table.columns));
        let numbers = Numbers::new(options.decimal, delimiter, cells);
        // pandas writes no title, and with an index no row is empty.
        let is_spreadsheet = table.margin > 0 || (table.titles > 0 && table.columns > 1);
        let skips_empty_rows = options.skips_empty_rows || is_spreadsheet;
        Ok(Self { head, records, numbers, skips_empty_rows, line: table.above, table, gap: None, samples: 0 })
    }

    /// Appends up to `most` rows, and gives their number.
    pub fn read(&mut self, most: usize, values: &mut Vec<f32>) -> Result<usize, Reason> {
        let (mut rows, columns) = (0, self.table.columns);
        while rows < most {
            let Some(row) = self.head.pop_front().map_or_else(|| self.records.read(), |row| Ok(Some(row)))?
            else {
                // A spreadsheet pads its end with several.
                self.gap.filter(|&gap| gap == self.line).map_or(Ok(0), empty)?;
                self.table
                    .skipped
                    .extend(self.gap.take().map(|gap| format!("the empty rows from row {gap} on")));
                break;
            };
            let (line, is_within) = (row.lines.0, self.samples > 0 || self.table.has_header);
            if !self.skips_empty_rows {
                let blank = (columns == 1 && is_within && line > self.line + 1).then_some(self.line + 1);
                let is_hollow = row.len == 0 && row.all == columns && (is_within || self.table.titles == 0);
                self.gap = self.gap.or(blank).or(is_hollow.then_some(line));
            }
            self.line = row.lines.1;
            if row.len == 0 || self.table.is_comment(&row) {
                continue;
            }
            self.gap.map_or(Ok(0), empty)?;
            let has_number = row.filled().any(numbers::is_number);
            self.parse(&row, values).map_err(|problem| match self.samples {
                _ if is_remark(&row) && self.samples > 0 => {
                    format!("{problem}. A comment cannot have as many cells as a sample")
                }
                _ if row.len == self.table.margin + columns + 1 && columns > 1 => {
                    format!("{problem}. An index is left out only if the header starts with an empty name")
                }
                0 if self.table.has_header && !has_number => {
                    format!("{problem}. For a header of two rows, give --header 2")
                }
                0 | 1 if !self.table.has_header => {
                    format!("{problem}. If row {} is a header, give --header yes", self.table.first)
                }
                _ => problem,
            })?;
            (rows, self.samples) = (rows + 1, self.samples + 1);
        }
        Ok(rows)
    }

    fn parse(&mut self, row: &Record, values: &mut Vec<f32>) -> Result<(), Reason> {
        let (Table { margin, columns, has_header, .. }, line) = (&self.table, row.lines.0);
        if !has_header && row.indent() < *margin {
            return Err(format!(
                "row {line}, column {} has a value, where earlier rows have none",
                row.indent() + 1
            ));
        }
        for (column, cell) in (1..).zip(row.cells()).skip(*margin).take(*columns) {
            values.push(
                self.numbers
                    .read(cell)
                    .map_err(|problem| format!("row {line}, column {column} {problem}"))?,
            );
        }
        let found = row.len.saturating_sub(*margin);
        let mismatch = || format!("has {found} columns, but the model's first layer takes {columns}");
        match *columns {
            columns if found == columns => Ok(()),
            columns if found < columns => {
                Err(format!("row {line}, column {} is empty: the row {}", row.len + 1, mismatch()))
            }
            1 => Err(format!("row {line} {}. For decimal commas, give --decimal comma", mismatch())),
            _ => Err(format!("row {line} {}", mismatch())),
        }
    }
}

fn empty(row: u64) -> Result<usize, Reason> {
    Err(format!(
        "row {row} is empty, which is how a sample with no values is written: fill it in, or give --skip-empty-rows"
    ))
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
    let rows = std::iter::from_fn(|| records.read().ok()?).filter(|row| row.len > 0 && !is_remark(row));
    rows.take(HEAD.0).fold((0, 0, 0), |(rows, all_numbers, all_cells), row| {
        let (numbers, cells) =
            (row.filled().filter(|cell| numbers::is_number(cell)).count(), row.filled().count());
        (rows + usize::from(numbers == cells), all_numbers + numbers, all_cells + cells)
    })
}
