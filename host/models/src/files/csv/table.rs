//! Finds where a file's data starts: below titles and a header, and beside an index.
//!
//! A row that might be a bad sample is never skipped. It is left to be read, and so gets an error.

use super::numbers::is_number;
use super::records::Record;
use super::{Decimal, Reason};

/// The letters of what programs write for a value that is no number.
const MARKERS: [&str; 9] = ["na", "nan", "nd", "null", "none", "nil", "missing", "true", "false"];

/// What a CSV file may leave in doubt.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CsvOptions {
    /// Whether its first full row holds names. By default it does if it has no number.
    pub header: Option<bool>,
    /// If `header` says so, how many further rows belong to it.
    pub subheaders: usize,
    /// By default its numbers tell.
    pub decimal: Option<Decimal>,
    /// Whether a row that could be a sample with no values is only a gap. By default it is an error.
    pub skips_empty_rows: bool,
}

impl CsvOptions {
    /// Leaves it all to the file.
    pub fn new() -> Self {
        Self::default()
    }
}

pub struct Table {
    /// Apart from comments.
    pub has_title: bool,
    /// The line on which the last title or header ends.
    pub above: u64,
    pub skips_empty_rows: bool,
    /// How many cells of each row come before the data. Under a header they may be an index, and otherwise are empty.
    pub margin: usize,
    pub has_header: bool,
    pub columns: usize,
    /// All that is left out, in words.
    pub skipped: Vec<String>,
}

impl Table {
    /// `rows` are the file's first, without the empty ones.
    pub fn find(rows: &[&Record], columns: Option<usize>, options: CsvOptions) -> Result<Self, Reason> {
        let columns = columns.unwrap_or_else(|| own_columns(rows));
        let mut titles = (0..rows.len()).take_while(|&at| is_title(&rows[at..], columns, options)).count();
        let headers = match (options.header, &rows[titles..]) {
            (Some(false), _) | (_, []) => 0,
            (Some(true), below) => below.len().min(options.subheaders.saturating_add(1)),
            (None, below) => count_headers(below, columns)?,
        };
        if headers == 0 {
            // These may be samples that lack a value, or were cut at the wrong delimiter.
            let is_sure = |row| is_remark(row) || (titles < rows.len() && !row.filled().any(is_number));
            titles = rows[..titles].iter().take_while(|row| is_sure(row)).count();
        }
        let (header, first) = (rows[titles..][..headers].first(), rows.get(titles + headers));
        if let Some(header) = header.filter(|header| header.width() != columns) {
            let (row, names) = (header.lines.0, header.width());
            return Err(format!(
                "the header in row {row} names {names} columns, but the model's first layer takes {columns}. \
                 If it is no header, give --header no"
            ));
        }
        let margin = header.or(first).filter(|row| row.width() == columns).map_or(0, |row| row.indent());
        let (above, told) = (&rows[..titles + headers], rows[..titles].iter().filter(|row| !is_remark(row)));
        let mut skipped = Vec::from_iter(told.map(|row| format!("the title in row {}", row.lines.0)));
        let (has_title, has_index) = (!skipped.is_empty(), first.is_some_and(|row| row.indent() < margin));
        skipped.extend(above[titles..].iter().map(|row| format!("the header in row {}", row.lines.0)));
        skipped.extend(has_index.then(|| "the index, which has no name".into()));
        // pandas writes no title, and with an index no row is empty.
        let skips_empty_rows = options.skips_empty_rows || margin > 0 || (has_title && columns > 1);
        let above = above.last().map_or(0, |row| row.lines.1);
        Ok(Self { has_title, above, skips_empty_rows, margin, has_header: headers > 0, columns, skipped })
    }

    /// A row with the data's number of cells never is.
    pub fn is_comment(&self, row: &Record) -> bool {
        is_remark(row) && ![row.len, row.all].contains(&(self.margin + self.columns))
    }
}

/// Those of the first row that is as long as the last.
fn own_columns(rows: &[&Record]) -> usize {
    let len = rows.iter().rfind(|row| !is_remark(row)).map_or(0, |last| last.len);
    let first = rows.iter().find(|row| row.len == len && row.filled().count() >= len.min(2));
    first.map_or(len, |first| first.width())
}

/// Whether the first of these is one.
fn is_title(rows: &[&Record], columns: usize, options: CsvOptions) -> bool {
    let (row, filled) = (rows[0], rows[0].filled().count());
    let above_names = rows.get(1).filter(|next| has_names(next));
    // R, and pandas with spaces, write no name for the index.
    let lacks_index = filled > 1 && filled == row.all && filled + 1 == columns && has_names(row);
    match above_names {
        _ if is_remark(row) => row.len != columns || filled + 1 < columns.min(3) || above_names.is_some(),
        _ if lacks_index => options.header == Some(false),
        _ if row.len < columns || filled + 1 < columns.min(3) => {
            row.filled().take(1).flat_map(str::split_whitespace).any(is_name)
        }
        Some(next) if has_names(row) => next.lines.0 > row.lines.1 + 1 || filled > columns,
        _ => false,
    }
}

/// Whether it is one line that starts with `#` and a space.
pub fn is_remark(row: &Record) -> bool {
    row.lines.0 == row.lines.1 && (row.text.starts_with("# ") || row.text.starts_with("#\0"))
}

fn is_name(cell: &str) -> bool {
    let letters: String = cell.chars().filter(|c| c.is_alphanumeric()).take(8).collect();
    // A spreadsheet's errors are written as `#DIV/0!` is.
    let is_error = cell.starts_with('#') && !cell.starts_with("# ");
    letters.starts_with(char::is_alphabetic)
        && !(is_error || is_number(cell) || MARKERS.iter().any(|marker| letters.eq_ignore_ascii_case(marker)))
}

/// Two chemical elements look like markers.
fn has_names(row: &Record) -> bool {
    row.filled().all(|cell| is_name(cell) || matches!(cell, "#" | "Na" | "Nd"))
}

/// Whether the first of these rows is a header. Numbers can be one too: pandas counts the columns that have no names, and
/// people put years there.
fn count_headers(rows: &[&Record], columns: usize) -> Result<usize, Reason> {
    let labels = |row: &Record| -> Option<Vec<i64>> {
        row.filled().take(columns + 1).map(|cell| cell.parse::<u32>().ok().map(i64::from)).collect()
    };
    let counts = |labels: &[i64]| labels.iter().copied().eq(0..labels.len() as i64);
    let is_even = |of: &[i64]| of.len() > 2 && of.array_windows().all(|[a, b, c]| a != b && a + c == 2 * b);
    let is_numbered = labels(rows[0]).is_some_and(|labels| counts(&labels));
    let has_index = rows.get(1).is_some_and(|next| next.indent() < rows[0].indent());
    let headers = usize::from(has_names(rows[0]) || (is_numbered && has_index));

    let [row, below @ ..] = &rows[headers..] else { return Ok(headers) };
    let Some(mut own) = labels(row) else { return Ok(headers) };
    let below = || below.iter().filter(|row| !is_remark(row));
    let stands_out = is_even(&own) && !below().filter_map(|row| labels(row)).any(|labels| is_even(&labels));
    let is_ordered = own.is_sorted_by(|a, b| a < b) || own.is_sorted_by(|a, b| a > b);
    own.sort_unstable();
    let over_fractions = (is_ordered || counts(&own)) && below().all(|row| row.text.contains(['.', ',']));
    let is_doubt = is_numbered || (below().next().is_some() && (stands_out || over_fractions));
    let choice = match headers {
        0 if is_doubt => "--header yes if it is one, and --header no if not",
        1 if over_fractions && below().next().is_some() => "--header 2 if it is one, and --header yes if not",
        _ => return Ok(headers),
    };
    Err(format!("row {} may be a sample, or a header that numbers the columns: give {choice}", row.lines.0))
}
