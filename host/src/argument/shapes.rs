//! Holds a kernel's arguments to the shapes that it declares.

use gpu_executor::abi::Image;
use gpu_executor::abi::shape::{Axis, Declared, Kind, Term};

use crate::Result;
use crate::error::invalid;

/// `words` are those of the kernel's arguments.
pub(crate) fn check(image: &Image, words: &[u32]) -> Result<()> {
    let arguments = Arguments { declared: image.shapes, words };
    for declared in image.shapes {
        if let Err(problem) = arguments.check(declared) {
            return invalid(format!("the shapes do not fit `{}`: {problem}", image.name));
        }
    }
    Ok(())
}

/// The values of the integers that stand in shapes.
pub(crate) fn integers<'a>(image: &Image, words: &'a [u32]) -> impl Iterator<Item = i128> + use<'a> {
    image.shapes.iter().filter_map(|declared| match declared.kind {
        Kind::Integer { read } => Some(read(&words[declared.offset as usize..])),
        Kind::Array { .. } => None,
    })
}

struct Arguments<'a> {
    declared: &'static [Declared],
    words: &'a [u32],
}

impl Arguments<'_> {
    fn check(&self, declared: &Declared) -> std::result::Result<(), String> {
        let Kind::Array { axes, .. } = declared.kind else { return Ok(()) };
        let (lengths, spare) = (self.lengths(declared), 4 - axes.len());
        if lengths[..spare].iter().any(|&length| length != 1) {
            return Err(format!("{}, and so has too many axes", self.describe(declared)));
        }
        for (Axis { text, length, bound }, &found) in axes.iter().zip(&lengths[spare..]) {
            if !matches!(length, Term::Any) && self.value(length) != Some(found) {
                return Err(self.explain(
                    declared,
                    length,
                    format!("has {found} for `{}`", name(length).unwrap_or(text)),
                ));
            }
            if !matches!(bound, Term::Any) && self.value(bound).is_none_or(|holds| holds == 0) {
                return Err(self.explain(declared, bound, format!("needs `{text}`")));
            }
        }
        Ok(())
    }

    /// All four. Those of a flat argument that is declared with one axis are in the last.
    fn lengths(&self, declared: &Declared) -> [i128; 4] {
        let words = &self.words[declared.offset as usize..];
        match declared.kind {
            Kind::Integer { read } => [1, 1, 1, read(words)],
            Kind::Array { lengths, is_flat: true, axes: [_] } => {
                [1, 1, 1, lengths(words).map(i128::from).iter().product()]
            }
            Kind::Array { lengths, .. } => lengths(words).map(i128::from),
        }
    }

    /// The first argument that gives a name its value, and that value.
    fn source(&self, wanted: &str) -> Option<(&Declared, i128)> {
        self.declared.iter().find_map(|declared| {
            let from_last = match declared.kind {
                Kind::Integer { .. } => (declared.argument == wanted).then_some(0),
                Kind::Array { axes, .. } => axes
                    .iter()
                    .position(|axis| name(&axis.length) == Some(wanted))
                    .map(|at| axes.len() - 1 - at),
            }?;
            Some((declared, self.lengths(declared)[3 - from_last]))
        })
    }

    /// `None` if it overflows, or divides by zero.
    fn value(&self, term: &Term) -> Option<i128> {
        let (operator, left, right) = match *term {
            Term::Any => return None,
            Term::Name { name } => return Some(self.source(name)?.1),
            Term::Constant { value, .. } => return Some(value),
            Term::Binary { operator, left, right } => (operator, self.value(left)?, self.value(right)),
        };
        let ceiling = |by: i128| left.checked_add(by.checked_sub(1)?)?.checked_div(by);
        match (operator, right) {
            ("&&", _) if left == 0 => Some(0),
            ("||", _) if left != 0 => Some(1),
            ("&&" | "||", _) | (_, None) => right,
            ("+", Some(right)) => left.checked_add(right),
            ("-", Some(right)) => left.checked_sub(right),
            ("*", Some(right)) => left.checked_mul(right),
            ("/", Some(right)) => left.checked_div(right),
            ("%", Some(right)) => left.checked_rem(right),
            ("div_ceil", Some(right)) => ceiling(right),
            ("next_multiple_of", Some(right)) => ceiling(right)?.checked_mul(right),
            ("min", Some(right)) => Some(left.min(right)),
            ("max", Some(right)) => Some(left.max(right)),
            ("!=", Some(right)) => Some((left != right).into()),
            (comparison, Some(right)) => {
                let sign = ['<', '=', '>'][(left.cmp(&right) as i8 + 1) as usize];
                Some(comparison.contains(sign).into())
            }
        }
    }

    fn describe(&self, declared: &Declared) -> String {
        let (argument, lengths) = (declared.argument, self.lengths(declared));
        let Kind::Array { axes, .. } = declared.kind else {
            return format!("`{argument}` is {}", lengths[3]);
        };
        let spare = lengths[..4 - axes.len()].iter().take_while(|&&length| length == 1).count();
        let found: Vec<_> = lengths[spare..].iter().map(i128::to_string).collect();
        let axes: Vec<_> = axes.iter().map(|axis| axis.text).collect();
        format!("`{argument}` ({}) is {}", axes.join(", "), found.join(" x "))
    }

    /// Says what is wrong with an argument, and where each value in `term` has come from.
    fn explain(&self, declared: &Declared, term: &Term, problem: String) -> String {
        let (mut pending, mut reasons) = (vec![term], Vec::new());
        while let Some(term) = pending.pop() {
            let reason = match *term {
                Term::Binary { left, right, .. } => {
                    pending.extend([right, left]);
                    None
                }
                Term::Name { name } => self.source(name).map(|(source, value)| match source.kind {
                    Kind::Array { .. } if source.argument != declared.argument => {
                        format!("`{name}` is {value} since {}", self.describe(source))
                    }
                    _ => format!("`{name}` is {value}"),
                }),
                Term::Constant { text, value } => (!text.is_empty()).then(|| format!("`{text}` is {value}")),
                Term::Any => None,
            };
            reasons.extend(reason.filter(|reason| !reasons.contains(reason)));
        }
        let reasons =
            if reasons.is_empty() { String::new() } else { format!(", but {}", reasons.join(" and ")) };
        format!("{}, and so {problem}{reasons}", self.describe(declared))
    }
}

fn name(term: &Term) -> Option<&'static str> {
    if let Term::Name { name } = *term { Some(name) } else { None }
}
