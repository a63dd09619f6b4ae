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
    fn read(self, cell: &str) -> Option<f32> {
        // No number is longer, and the groups below take memory.
        let cell = Some(cell).filter(|cell| cell.len() < 1 << 12)?;
        let (mark, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let cell = cell.replace('\u{2212}', "-");
        let (whole, fraction) = cell.split_at(cell.find(mark).unwrap_or(cell.len()));
        let digits = whole.strip_prefix(['+', '-']).unwrap_or(whole);
        let groups: Vec<_> =
            digits.split([other, ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}', '\u{2009}']).collect();
        let is_grouped = || {
            let all_digits = groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
            let leads = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
            all_digits && leads && groups[1..].iter().all(|group| group.len() == 3)
        };
        let sign = &whole[..whole.len() - digits.len()];
        let plain = format!("{sign}{}{}", groups.concat(), fraction.replacen(mark, ".", 1));
        plain.parse().ok().filter(|_| groups.len() == 1 || is_grouped())
    }
}

pub fn is_number(cell: &str) -> bool {
    cell.parse::<f32>().is_ok() || Decimal::Point.read(cell).or_else(|| Decimal::Comma.read(cell)).is_some()
}

/// Reads the numbers of one file, which must all have the same decimal mark.
pub struct Numbers {
    given: Option<Decimal>,
    /// By the first cell that can be read only with one.
    shown: Option<Decimal>,
    /// Beside this file's delimiter.
    usual: Decimal,
}

impl Numbers {
    pub fn new<'a>(given: Option<Decimal>, delimiter: u8, mut cells: impl Iterator<Item = &'a str>) -> Self {
        let shown = cells.find_map(|cell| match (Decimal::Point.read(cell), Decimal::Comma.read(cell)) {
            (Some(_), None) => Some(Decimal::Point),
            (None, Some(_)) => Some(Decimal::Comma),
            _ => None,
        });
        Self { given, shown, usual: if delimiter == b';' { Decimal::Comma } else { Decimal::Point } }
    }

    /// An error completes "row 1, column 2".
    pub fn read(&mut self, cell: &str) -> Result<f32, String> {
        let known = self.given.or(self.shown);
        if let Ok(value) = cell.parse()
            && (known == Some(Decimal::Point) || !cell.contains('.'))
        {
            return Ok(value);
        }
        let (mark, value) = match (Decimal::Point.read(cell), Decimal::Comma.read(cell)) {
            _ if cell.is_empty() => return Err("is empty".into()),
            (None, None) => return Err(format!("holds {}, which is not a number", quote(cell))),
            (Some(value), None) => (Decimal::Point, value),
            (None, Some(value)) => (Decimal::Comma, value),
            (Some(value), Some(_)) if !cell.contains(['.', ',']) => return Ok(value),
            (Some(with_point), Some(with_comma)) => {
                let mark = known.unwrap_or(self.usual);
                // Thousands are never taken for granted.
                if self.given.is_none() && cell.contains(',') != (mark == Decimal::Comma) {
                    let cell = quote(cell);
                    return Err(format!(
                        "holds {cell}, which may be {with_point} or {with_comma}: give --decimal point or comma"
                    ));
                }
                (mark, if mark == Decimal::Point { with_point } else { with_comma })
            }
        };
        if known.is_some_and(|known| known != mark) {
            let other = if mark == Decimal::Point { "comma" } else { "point" };
            return Err(format!("holds {}, but this file's decimal mark is the {other}", quote(cell)));
        }
        self.shown = Some(mark);
        Ok(value)
    }
}
