//! Puts layers in the one order that their names, the user's list and their shapes leave.

use super::layers::describe;
use super::{Found, WeightLayout};
use crate::files::{Reason, quote};

/// Past so many layers, or steps of the search, the shapes are not asked for an order.
const MAX_LAYERS: usize = 1000;
const MAX_STEPS: u32 = 100_000;

/// Inputs and outputs.
type Sides = (usize, usize);

/// `layers` come group by group, and in each in the natural order of their names.
pub fn arrange(layers: Vec<Found>, layout: WeightLayout) -> Result<Vec<Found>, Reason> {
    let order = order(&layers, layout).map_err(|problem| {
        let (other, flag) = match layout {
            WeightLayout::OutIn => (WeightLayout::InOut, "in-out"),
            WeightLayout::InOut => (WeightLayout::OutIn, "out-in"),
        };
        let hint = if order(&layers, other).is_ok() {
            format!(". They fit the other way round: if they are stored so, give --layout {flag}")
        } else {
            String::new()
        };
        format!("{problem}. Its layers are {}{hint}", describe(&layers))
    })?;
    let mut layers: Vec<_> = layers.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|index| layers[index].take()).collect())
}

fn order(layers: &[Found], layout: WeightLayout) -> Result<Vec<usize>, Reason> {
    let sides = |&Found { shape: [rows, columns], .. }| {
        if layout == WeightLayout::OutIn { (columns, rows) } else { (rows, columns) }
    };
    let sides: Vec<Sides> = layers.iter().map(sides).collect();
    for (Found { name, bias, .. }, &(_, outputs)) in layers.iter().zip(&sides) {
        if let Some((_, len)) = bias.as_ref().filter(|(_, len)| *len != outputs) {
            return Err(format!("layer {} has {outputs} outputs, but a bias of {len}", quote(name)));
        }
    }
    let groups = || layers.chunk_by(|a, b| a.group == b.group);
    let mut by_number = Vec::new();
    for group in groups() {
        let step = usize::from(differ_in_a_number(group));
        by_number.extend(group.iter().enumerate().map(|(place, layer)| (layer.group, place * step)));
    }
    let gap = sides.array_windows().position(|[earlier, later]| earlier.1 != later.0);
    if gap.is_none() && by_number.is_sorted_by(|a, b| a < b) {
        return Ok((0..layers.len()).collect());
    }
    // Numbers that contradict the shapes give no order.
    for ranks in [by_number, layers.iter().map(|layer| (layer.group, 0)).collect()] {
        let mut search = Search { sides: &sides, ranks, order: Vec::new(), found: Vec::new(), steps: 0 };
        if !(layers.len() <= MAX_LAYERS && search.extend()) {
            return Err("the names of its layers give no order, and their shapes may allow several: give the right one with --layers".into());
        }
        if let Some(only) = search.found.pop() {
            return Ok(only);
        }
    }
    let at = gap.expect("the search tries the order given");
    let (earlier, later) = (quote(&layers[at].name), quote(&layers[at + 1].name));
    let (gives, takes) = (sides[at].1, sides[at + 1].0);
    let others =
        if groups().count() > 1 { "that is the order of --layers" } else { "no other order chains either" };
    Err(format!(
        "the shapes do not chain: layer {earlier} gives {gives} outputs, but layer {later} takes {takes} inputs, and {others}"
    ))
}

/// Whether their names are alike but for one number, at the same place in all.
fn differ_in_a_number(layers: &[Found]) -> bool {
    let names: Vec<_> = layers.iter().map(|layer| super::pick::natural_order(&layer.name)).collect();
    let (first, last) = (&names[0], &names[names.len() - 1]);
    let Some(at) = first.iter().zip(last).position(|(a, b)| a != b) else { return names.len() == 1 };
    let is_alike = |name: &Vec<(usize, &[u8])>| {
        name.len() == first.len()
            && (name[..at] == first[..at] && name[at + 1..] == first[at + 1..])
            && name[at].1.iter().all(u8::is_ascii_digit)
    };
    names.iter().all(is_alike) && names.is_sorted_by(|a, b| a < b)
}

struct Search<'a> {
    sides: &'a [Sides],
    /// They never fall. Layers can swap places only if theirs are equal.
    ranks: Vec<(usize, usize)>,
    order: Vec<usize>,
    found: Vec<Vec<usize>>,
    steps: u32,
}

impl Search<'_> {
    /// Tries every way to go on from `order`. Gives false if it stopped at a second that chains, or gave up.
    fn extend(&mut self) -> bool {
        if self.order.len() == self.sides.len() {
            self.found.push(self.order.clone());
            return self.found.len() < 2;
        }
        let width = self.order.last().map(|&last| self.sides[last].1);
        for next in 0..self.sides.len() {
            if self.ranks[next] == self.ranks[self.order.len()]
                && width.is_none_or(|width| width == self.sides[next].0)
            {
                self.steps += 1;
                if !self.order.contains(&next) {
                    self.order.push(next);
                    if self.steps > MAX_STEPS || !self.extend() {
                        return false;
                    }
                    self.order.pop();
                }
            }
        }
        true
    }
}
