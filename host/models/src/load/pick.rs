//! Picks tensors by the start of their names.

use std::collections::{BTreeSet, HashSet};

use crate::files::{Reason, list, quote};

/// Those of each prefix in turn, in their natural order, and each with the place of that prefix. With no prefix, all.
pub fn tensors(mut names: Vec<&str>, prefixes: &[String]) -> Result<Vec<(usize, String)>, Reason> {
    names.sort_by_cached_key(|name| natural_order(name));
    if prefixes.is_empty() {
        return Ok(names.into_iter().map(|name| (0, name.into())).collect());
    }
    let (mut picked, mut seen) = (Vec::new(), HashSet::new());
    for (group, prefix) in prefixes.iter().enumerate() {
        let matches = matching(&names, prefix.trim());
        if matches.is_empty() {
            return Err(format!(
                "no tensor's name starts with {}. Near matches are {}",
                quote(prefix),
                near(&names, prefix)
            ));
        }
        if let Some(twice) = matches.iter().find(|name| !seen.insert(**name)) {
            return Err(format!("--layers picks {} twice", quote(twice)));
        }
        picked.extend(matches.into_iter().map(|name| (group, name.into())));
    }
    Ok(picked)
}

/// A prefix ends where a part of the name does. If it does so in none, it may end anywhere but within a number.
fn matching<'a>(names: &[&'a str], prefix: &str) -> Vec<&'a str> {
    // A layer that is named by its weight keeps its bias.
    let prefix = prefix.strip_suffix(".weight").unwrap_or(prefix);
    let with = |ends: &dyn Fn(&str) -> bool| -> Vec<_> {
        names
            .iter()
            .copied()
            .filter(|name| !prefix.is_empty() && name.strip_prefix(prefix).is_some_and(ends))
            .collect()
    };
    let whole = with(&|rest| rest.is_empty() || rest.starts_with('.'));
    let is_digit = |c: char| c.is_ascii_digit();
    if whole.is_empty() {
        with(&|rest| !(prefix.ends_with(is_digit) && rest.starts_with(is_digit)))
    } else {
        whole
    }
}

/// The prefixes that are most like `wrong`, as a whole or in their last parts.
fn near(names: &[&str], wrong: &str) -> String {
    const LONGEST: usize = 200;
    let prefixes = names.iter().flat_map(|name| {
        name.match_indices('.').map(|(end, _)| &name[..end]).chain((!name.contains('.')).then_some(*name))
    });
    let mut prefixes =
        Vec::from_iter(prefixes.filter(|prefix| prefix.len() <= LONGEST).collect::<BTreeSet<_>>());
    let parts = wrong.split('.').count();
    prefixes.sort_by_cached_key(|prefix| {
        let tail = prefix.rmatch_indices('.').nth(parts - 1).map_or(*prefix, |(dot, _)| &prefix[dot + 1..]);
        let whole = strsim::damerau_levenshtein(prefix, wrong);
        (whole.min(strsim::damerau_levenshtein(tail, wrong)), whole)
    });
    list(prefixes.into_iter().take(5).map(quote))
}

/// A key under which runs of digits compare as numbers.
pub fn natural_order(name: &str) -> Vec<(usize, &[u8])> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    // Digits sort where `0` does, so `fc` comes before `fc2`, and that before `fc_out`.
    runs.map(|run| match run[0] {
        b'0'..=b'9' => {
            let digits = &run[run.iter().take_while(|&&byte| byte == b'0').count()..];
            (usize::from(b'0') << 32 | digits.len(), digits)
        }
        other => (usize::from(other) << 32, run),
    })
    .collect()
}
