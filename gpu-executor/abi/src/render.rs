//! Makes text of a record, as `format!` would. A record that is cut short gives what there is of it.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use crate::text::{BOOL, CHAR, F32, F64, SIGNED, TEXT};

pub fn text(words: &mut impl Iterator<Item = u32>) -> String {
    let len = words.next().unwrap_or(0) as usize;
    let bytes: Vec<_> = words.take(len.div_ceil(4)).flat_map(u32::to_le_bytes).take(len).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The macros leave only `{}` and `{:spec}` in a template, one for each argument.
pub fn message(words: &mut impl Iterator<Item = u32>) -> String {
    let template = text(words);
    if words.next().unwrap_or(0) == 0 {
        return template;
    }
    let (mut line, mut characters) = (String::new(), template.chars().peekable());
    while let Some(character) = characters.next() {
        if !matches!(character, '{' | '}') || characters.next_if_eq(&character).is_some() {
            line.push(character);
            continue;
        }
        let spec: String = characters.by_ref().take_while(|&character| character != '}').collect();
        line += &Spec::parse(spec.strip_prefix(':').unwrap_or("")).apply(words).unwrap_or_default();
    }
    line
}

struct Spec<'a> {
    fill: char,
    align: Option<char>,
    plus: bool,
    alternate: bool,
    zeros: bool,
    width: usize,
    precision: Option<usize>,
    style: &'a str,
}

impl<'a> Spec<'a> {
    fn parse(mut rest: &'a str) -> Self {
        let aligns = |character: &char| matches!(character, '<' | '^' | '>');
        let mut characters = rest.chars();
        let (fill, align, skipped) = match (characters.next(), characters.next().filter(aligns)) {
            (Some(fill), Some(align)) => (fill, Some(align), fill.len_utf8() + 1),
            (Some(align), _) if aligns(&align) => (' ', Some(align), 1),
            _ => (' ', None, 0),
        };
        rest = &rest[skipped..];
        let mut flag = |flag| rest.strip_prefix(flag).map(|after| rest = after).is_some();
        let [plus, _, alternate, zeros] = ['+', '-', '#', '0'].map(&mut flag);
        let (numbers, style) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(rest.len()));
        let (width, precision) = numbers.split_once('.').unwrap_or((numbers, ""));
        let (width, precision) = (width.parse().unwrap_or(0), precision.parse().ok());
        Self { fill, align, plus, alternate, zeros, width, precision, style }
    }

    fn apply(&self, words: &mut impl Iterator<Item = u32>) -> Option<String> {
        let kind = words.next()?;
        if kind == TEXT {
            let text = text(words);
            return Some(self.words(&text, format!("{text:?}")));
        }
        let bits = u64::from(words.next()?) | u64::from(words.next()?) << 32;
        macro_rules! real {
            ($value:expr) => {
                match (self.style, self.precision) {
                    ("e", None) => format!("{:e}", $value),
                    ("E", None) => format!("{:E}", $value),
                    ("?", None) => format!("{:?}", $value),
                    (_, None) => format!("{}", $value),
                    ("e", Some(precision)) => format!("{:.precision$e}", $value),
                    ("E", Some(precision)) => format!("{:.precision$E}", $value),
                    (_, Some(precision)) => format!("{:.precision$}", $value),
                }
            };
        }
        let raw = if kind > SIGNED { bits & u64::MAX >> (64 - 8 * (kind - SIGNED).min(8)) } else { bits };
        let (prefix, digits) = match (kind, self.style.trim_end_matches('?')) {
            (BOOL, _) => return Some(self.pad((bits != 0).to_string(), '<')),
            (CHAR, _) => {
                return char::from_u32(bits as u32).map(|c| self.words(&c.to_string(), format!("{c:?}")));
            }
            (F32, _) => ("", real!(f32::from_bits(bits as u32))),
            (F64, _) => ("", real!(f64::from_bits(bits))),
            (_, "x") => ("0x", format!("{raw:x}")),
            (_, "X") => ("0x", format!("{raw:X}")),
            (_, "o") => ("0o", format!("{raw:o}")),
            (_, "b") => ("0b", format!("{raw:b}")),
            (SIGNED.., _) => ("", real!(bits as i64)),
            _ => ("", real!(bits)),
        };
        Some(self.number(if self.alternate { prefix } else { "" }, &digits))
    }

    fn words(&self, plain: &str, quoted: String) -> String {
        if self.style == "?" {
            return quoted;
        }
        self.pad(plain.chars().take(self.precision.unwrap_or(usize::MAX)).collect(), '<')
    }

    fn number(&self, prefix: &str, digits: &str) -> String {
        let (sign, digits) = match digits.strip_prefix('-') {
            Some(digits) => ("-", digits),
            None => (if self.plus && digits != "NaN" { "+" } else { "" }, digits),
        };
        let width = if self.zeros { self.width.saturating_sub(sign.len() + prefix.len()) } else { 0 };
        self.pad(format!("{sign}{prefix}{digits:0>width$}"), '>')
    }

    fn pad(&self, text: String, usual: char) -> String {
        let room = self.width.saturating_sub(text.chars().count());
        let before = match self.align.unwrap_or(usual) {
            '<' => 0,
            '^' => room / 2,
            _ => room,
        };
        let fill = |count| self.fill.to_string().repeat(count);
        fill(before) + &text + &fill(room - before)
    }
}
