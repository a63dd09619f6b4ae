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

#[derive(Default)]
pub struct Table {
    /// Apart from comments.
    pub titles: usize,
    /// The lines on which the last title or header ends, and on which the first sample starts.
    pub above: u64,
    pub first: u64,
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
        let is_full = |row: &Record| {
            row.len >= columns && row.filled().count() >= columns.saturating_sub(1).clamp(1, 2)
        };
        let is_title = |at: usize| match rows[at..] {
            // R, and pandas with spaces, write no name for the index.
            [row, ..]
                if !is_remark(row)
                    && has_names(row)
                    && row.all > 1
                    && row.filled().count() == row.all
                    && row.all + 1 == columns =>
            {
                options.header == Some(false)
            }
            [row, ..] if !is_full(row) => has_words(row),
            [row, ..] if is_remark(row) => {
                row.len != columns || rows.get(at + 1).is_some_and(|next| has_names(next))
            }
            [row, next, ..] if has_names(row) && has_names(next) => {
                next.lines.0 > row.lines.1 + 1 || row.filled().count() > columns
            }
            _ => false,
        };
        let mut titles = (0..rows.len()).take_while(|&at| is_title(at)).count();
        let headers = match (options.header, &rows[titles..]) {
            (Some(false), _) | (_, []) => 0,
            (Some(true), below) => below.len().min(options.subheaders.saturating_add(1)),
            (None, below) => count_headers(below, columns)?,
        };
        if headers == 0 {
            // These may be samples that lack a value, or were cut at the wrong delimiter.
            let is_sure =
                |row: &Record| is_remark(row) || (titles < rows.len() && !row.filled().any(is_number));
            titles = rows[..titles].iter().take_while(|row| is_sure(row)).count();
        }
        let (above, first) = (&rows[..titles + headers], rows.get(titles + headers));
        let kind = |at| if at < titles { "title" } else { "header" };
        let told = above.iter().enumerate().filter(|&(at, row)| at >= titles || !is_remark(row));
        let mut skipped: Vec<_> =
            told.map(|(at, row)| format!("the {} in row {}", kind(at), row.lines.0)).collect();
        let margin = match above.get(titles) {
            Some(header) if header.len - header.indent() != columns => {
                return Err(format!(
                    "the header in row {} names {} columns, but the model's first layer takes {columns}. If it is no \
                     header, give --header no",
                    header.lines.0,
                    header.len - header.indent()
                ));
            }
            Some(header) => header.indent(),
            None => {
                first.filter(|first| first.len == first.indent() + columns).map_or(0, |first| first.indent())
            }
        };
        skipped.extend(
            first.filter(|first| first.indent() < margin).map(|_| "the index, which has no name".into()),
        );
        let (above, first) = (above.last().map_or(0, |row| row.lines.1), first.map_or(0, |row| row.lines.0));
        let titles = rows[..titles].iter().filter(|row| !is_remark(row)).count();
        Ok(Self { titles, above, first, margin, has_header: headers > 0, columns, skipped })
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
    first.map_or(len, |first| len - first.indent())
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

fn has_words(row: &Record) -> bool {
    is_remark(row) || row.filled().take(1).flat_map(str::split_whitespace).any(is_name)
}

/// Whether the first of these rows is a header. Numbers can be one too: pandas counts the columns that have no names, and
/// people put years there.
fn count_headers(rows: &[&Record], columns: usize) -> Result<usize, Reason> {
    let labels = |row: &Record| {
        let cells = row.filled().take(columns + 1);
        cells.map(|cell| cell.parse::<u32>().ok().map(i64::from)).collect::<Option<Vec<_>>>()
    };
    let counts = |labels: &[i64]| labels.iter().copied().eq(0..labels.len() as i64);
    let is_even =
        |labels: &[i64]| labels.len() > 2 && labels.array_windows().all(|[a, b, c]| a != b && b - a == c - b);
    let is_numbered = labels(rows[0]).is_some_and(|labels| counts(&labels));
    let has_index = rows.get(1).is_some_and(|next| next.indent() < rows[0].indent());
    let headers = usize::from(has_names(rows[0]) || (is_numbered && has_index));

    let [row, below @ ..] = &rows[headers..] else { return Ok(headers) };
    let Some(mut own) = labels(row) else { return Ok(headers) };
    let all_below = |holds: &dyn Fn(&Record) -> bool| {
        !below.is_empty() && below.iter().all(|row| is_remark(row) || holds(row))
    };
    let stands_out = is_even(&own) && all_below(&|row| !labels(row).is_some_and(|labels| is_even(&labels)));
    let is_ordered = own.is_sorted_by(|a, b| a < b) || own.is_sorted_by(|a, b| a > b);
    own.sort_unstable();
    let over_fractions = (is_ordered || counts(&own)) && all_below(&|row| row.text.contains(['.', ',']));
    let choice = match headers {
        0 if is_numbered || stands_out || over_fractions => {
            "--header yes if it is one, and --header no if not"
        }
        1 if over_fractions => "--header 2 if it is a second one, and --header yes if not",
        _ => return Ok(headers),
    };
    Err(format!("row {} may be a sample, or a header that numbers the columns: give {choice}", row.lines.0))
}
