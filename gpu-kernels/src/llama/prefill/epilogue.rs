//! What becomes of 128 columns of a product. Each such **half** has a number.

use gpu_executor::{Float, RegisterTile, RowValues, Warpgroup};

use crate::activation::silu;
use crate::llama::cache::rotation;
use crate::llama::model::{Model, PAGE, PANEL, Phase};
use crate::llama::step::{BATCH, Entry, Step, crew, rank};

type Half = RegisterTile<128>;
type Panel = RegisterTile<PANEL>;

/// Those of one entry of a step.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub group: Warpgroup,
    pub model: &'a Model,
    pub step: &'a Step,
    pub entry: u32,
}

/// Starts the residual from the tokens' embeddings. Rows past the end of a prompt are zero.
pub fn embed(group: Warpgroup, model: &Model, step: &Step) {
    let (&Model { books, weights, .. }, halves) = (model, model.sizes.hidden.div_ceil(128).max(1));
    for job in (rank(group)..step.0.get().count * halves).step_by(crew(group).max(1) as usize) {
        let (rows, half) = (Rows { group, model, step, entry: job / halves }, job % halves);
        let Entry { page, tokens: count, .. } = rows.entry();
        let places = RowValues::indices(group)
            .to_lanes()
            .map(|row| Some(books.extents.token(page, row.filter(|&row| row < count)?)));
        let tokens = RowValues::from_lanes(group, books.words.gather(places));
        let tokens = tokens.map_indexed(|row, token| if row < count { token } else { u32::MAX });
        let values = Half::zeros(group).map_by_rows(tokens, |token, column, _| {
            weights.embedding.get(token, half * 128 + column).widen()
        });
        rows.store_residual(0, half, values);
    }
}

impl Rows<'_> {
    fn entry(self) -> Entry {
        self.step.1.at(self.entry % BATCH)
    }

    /// Their numbers, if the first is that of this box.
    fn in_box(self, index: u32) -> RowValues<u32> {
        RowValues::indices(self.group).map(|row| index * PAGE + row)
    }

    /// What RMSNorm multiplies each by, if they are `normed`.
    pub fn scale(self, is_normed: bool) -> RowValues {
        let (Self { group, model: &Model { sizes, workspace, .. }, entry, .. }, mut sums) =
            (self, Panel::zeros(self.group));
        if is_normed {
            let squares = workspace.squares.written(group);
            for part in 0..workspace.squares.columns().div_ceil(PANEL) {
                sums += squares.tile::<64, PANEL>(entry, part);
            }
        }
        sums.row_sums().map(|squares| sizes.norm_scale(squares, sizes.hidden))
    }

    pub fn residual(self, half: u32) -> Half {
        Half::load(
            self.group,
            self.model.workspace.residual.written(self.group).tile::<64, 128>(self.entry, half),
        )
    }

    /// With the number of the norm that follows.
    pub fn store_residual(self, norm: u32, half: u32, values: Half) {
        let (&Model { sizes, weights, workspace, .. }, rows) = (self.model, self.in_box(self.entry));
        let weighted = values * weights.norms.run::<128>(norm * sizes.hidden + half * 128);
        workspace.residual.set(rows, half, values);
        workspace.weighted.set(rows, half, weighted);
        // Further columns come from the weights of the next layer.
        let columns = sizes.hidden.saturating_sub(half * 128);
        workspace.squares.set(
            rows,
            half,
            values.map_indexed(|_, column, x| if column < columns { x * x } else { 0.0 }).block_sums(),
        );
    }

    pub fn store_gated(self, half: u32, values: Half) {
        let [gate, up] = values.split::<PANEL>();
        self.model.workspace.gated.set(
            self.in_box(self.entry),
            half,
            gate.zip(up, |gate, up| silu(gate) * up),
        );
    }

    /// Queries go on to attention, and keys and values to the cache.
    pub fn store_heads(self, layer: u32, half: u32, mut values: Half) {
        let (Self { group, model, .. }, Entry { position, page, tokens, .. }) = (self, self.entry());
        let &Model { sizes, weights, workspace, .. } = model;
        if !weights.biases.is_empty() {
            values += weights.biases.run::<128>(layer * sizes.rows(Phase::Qkv) + half * 128);
        }
        let [mut panel, next] = values.split::<PANEL>();
        let [mut squares, next_squares] = [panel, next].map(|panel| (panel * panel).row_sums());
        let (panels, is_wide) = (sizes.panels(), sizes.panels() == 2);
        if is_wide {
            squares = squares.zip(next_squares).map(|(a, b)| a + b);
        }
        for number in 2 * half..(2 * half + 2).min(sizes.rows(Phase::Qkv) / PANEL) {
            let (head, part) = (number >> (panels - 1), number & (panels - 1));
            let (is_query, is_value) = (head < sizes.heads, head >= sizes.heads + sizes.kv_heads);
            if !is_value {
                if !weights.head_norms.is_empty() {
                    let norm = weights
                        .head_norms
                        .run::<PANEL>(((2 * layer + u32::from(!is_query)) * panels + part) * PANEL);
                    panel = panel * squares.map(|squares| sizes.norm_scale(squares, sizes.head_size)) * norm;
                }
                let turns = RegisterTile::<32>::load(group, weights.turns.run::<32>(part * 32));
                let (rotations, [x, y]) =
                    (turns.map_indexed(|row, _, turns| rotation(position + row, turns)), panel.split::<32>());
                let (cos, sin) = (rotations.map(|(cos, _)| cos), rotations.map(|(_, sin)| sin));
                panel = Panel::join([x * cos - y * sin, y * cos + x * sin]);
            }
            // Attention reads whole pages, in which a NaN would do harm.
            panel = panel.map_indexed(|row, _, x| if row < tokens { x } else { 0.0 });
            let kv_head = head.wrapping_sub(sizes.heads + if is_value { sizes.kv_heads } else { 0 });
            let (to, index, column) = match is_query {
                true => (workspace.queries, self.entry, number),
                false => (
                    workspace.cache,
                    model.first_box(layer, page, kv_head) + u32::from(is_value) * panels + part,
                    0,
                ),
            };
            to.set(self.in_box(index), column, panel);
            (panel, squares) = (next, if is_wide { squares } else { next_squares });
        }
    }
}
