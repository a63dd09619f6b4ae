//! Numbers as people write them.

use std::str::FromStr;

use crate::files::quote;

/// What stands between a number's whole part and its fraction. The other may then group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decimal {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

impl FromStr for Decimal {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err(format!("there is no decimal mark `{name}`: use point or comma")),
        }
    }
}

impl Decimal {
    /// This mark, and the other.
    fn signs(self) -> (char, char) {
        if self == Self::Point { ('.', ',') } else { (',', '.') }
    }
}

/// The number in a cell, if it can be read with this mark and the other.
fn read(cell: &str, (mark, other): (char, char)) -> Option<f32> {
    // No number is longer, and the groups below take memory.
    let cell = Some(cell).filter(|cell| cell.len() < 1 << 12)?.replace('\u{2212}', "-");
    let (sign, unsigned) = cell.split_at(usize::from(cell.starts_with(['+', '-'])));
    let (whole, fraction) = unsigned.split_at(unsigned.find(mark).unwrap_or(unsigned.len()));
    let groups =
        Vec::from_iter(whole.split([other, ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}', '\u{2009}']));
    let digits = groups.concat();
    let leads = (1..=3).contains(&groups[0].len()) && !digits.starts_with('0');
    let is_grouped = leads && groups[1..].iter().all(|group| group.len() == 3);
    let is_whole = groups.len() == 1 || (is_grouped && digits.bytes().all(|byte| byte.is_ascii_digit()));
    format!("{sign}{digits}{}", fraction.replacen(mark, ".", 1)).parse().ok().filter(|_| is_whole)
}

pub fn is_number(cell: &str) -> bool {
    cell.parse::<f32>().is_ok() || read(cell, ('.', ',')).or_else(|| read(cell, (',', '.'))).is_some()
}

/// The one mark with which it can be read.
pub fn shown_by(cell: &str) -> Option<Decimal> {
    let fits = |decimal: Decimal| read(cell, decimal.signs()).map(|_| decimal);
    fits(Decimal::Point).xor(fits(Decimal::Comma))
}

/// Reads the numbers of one file, which must all have the same decimal mark.
pub struct Numbers {
    /// The one that is given, or that a cell has shown. Until then it is the one that is usual beside the delimiter.
    pub known: Option<Decimal>,
    pub usual: Decimal,
    pub is_given: bool,
}

impl Numbers {
    /// An error completes "row 1, column 2".
    pub fn read(&mut self, cell: &str) -> Result<f32, String> {
        let is_plain = self.known == Some(Decimal::Point) || !cell.contains('.');
        if let (Ok(value), true) = (cell.parse(), is_plain) {
            return Ok(value);
        }
        let decimal = self.known.or_else(|| shown_by(cell)).unwrap_or(self.usual);
        let (mark, other) = decimal.signs();
        self.known = self.known.or(cell.contains(['.', ',']).then_some(decimal));
        let problem = match (read(cell, (mark, other)), read(cell, (other, mark))) {
            _ if cell.is_empty() => return Err("is empty".into()),
            (None, None) => "which is not a number".into(),
            (None, Some(_)) => format!("but this file's decimal mark is the {decimal:?}").to_lowercase(),
            // Thousands are never taken for granted.
            (Some(a), Some(b)) if cell.contains(other) && !self.is_given => {
                format!("which may be {a} or {b}: give --decimal point or comma")
            }
            (Some(value), _) => return Ok(value),
        };
        Err(format!("holds {}, {problem}", quote(cell)))
    }
}
