//! Patches that pass from their blocks to all blocks, with no flag and no fence.
//!
//! The host sets every bit of the memory before a kernel starts, and no word that is sent has all its bits set. So each 16 bytes
//! tell by themselves whether they have come, and the load that finds them also fetches them. That halves the trips to L2.
//!
//! A patch lies in **units** of four columns by two rows, as the lanes that multiply it hold them. Each patch starts a line
//! of the cache, since one that several blocks wrote while all polled it would be slow to settle. A load takes whole
//! lines of one patch: all blocks ask L2 for the same ones, and the number of their requests sets the pace.

use core::hint::select_unpredictable;
use core::marker::PhantomData;

use bytemuck::cast;
use gpu_executor::raw::{Lanes, Words, global, mma, warp};
use gpu_executor::task::{Condition, Watch, retry};
use gpu_executor::{Float, Group, Message, Packed, Task, Warpgroup, task, unroll};

use super::steps::lane_place;
use super::{PATCH_SIDE, Patch, STRIP_COLUMNS, Vectors, lanes};

/// A pair of NaNs, in `bf16` and in `f16`.
const ABSENT: u32 = u32::MAX;
const ROW_WORDS: u32 = PATCH_SIDE / 2;

/// Four columns of an even row, and of the next: the least that is sent through a [`Relay`].
pub type Unit = [[f32; 4]; 2];

/// The words of a patch of a relay that has so many rows.
pub const fn patch_words(rows: u32) -> u32 {
    rows.next_multiple_of(4) * ROW_WORDS
}

/// Where the unit at an even `row` and a `column` starts in its patch.
#[inline]
const fn unit(row: u32, column: u32) -> u32 {
    row * ROW_WORDS + column % PATCH_SIDE
}

/// Up to 16 vectors of `bf16` or `f16`, which blocks send in patches and receive whole. Each patch is sent once, until it
/// is [cleared](Self::clear) or the kernel starts again, and tells of nothing else that its task has written.
///
/// Blocks that wait for each other must all be running, so the grid has at most one for each SM.
#[derive(Clone, Copy, Message)]
#[message(whole)]
pub struct Relay<T: Float> {
    /// Those of all patches that the columns touch.
    words: Words,
    rows: u32,
    columns: u32,
    kind: PhantomData<T>,
}

impl<T: Float> Relay<T> {
    /// How many columns it has.
    pub fn columns(self) -> u32 {
        self.columns
    }

    /// Its first `columns`, and what comes after their last patch.
    ///
    /// # Panics
    ///
    /// If it has fewer.
    pub fn split(self, columns: u32) -> (Self, Self) {
        assert!(columns <= self.columns, "the relay has too few columns");
        let patches = columns.div_ceil(PATCH_SIDE);
        let (first, all) = (patches * patch_words(self.rows), self.words.len());
        let rest = self.columns.saturating_sub(patches * PATCH_SIDE);
        (
            Self { words: self.words.slice(0, first), columns, ..self },
            Self { words: self.words.slice(first, all - first), columns: rest, ..self },
        )
    }

    /// A relay of at most so many `rows` in the same memory, which is quicker to receive and to clear.
    pub fn with_rows(self, rows: u32) -> Self {
        let rows = rows.min(self.rows);
        Self {
            words: self.words.slice(0, self.columns.div_ceil(PATCH_SIDE) * patch_words(rows)),
            rows,
            ..self
        }
    }

    /// Does this block's part in making all of it unsent.
    ///
    /// Every block must have finished with it, and none may use it again until all have cleared it. A
    /// [`Counter`](gpu_executor::Counter) tells of both.
    pub fn clear(self, group: Warpgroup) {
        let (units, turn) = (self.words.len() / 4, group.blocks() * Warpgroup::LANES);
        for first in (group.block() * Warpgroup::LANES..units).step_by(turn.max(1) as usize) {
            lanes::each_lane(|lane| {
                let unit = first + lane.in_warpgroup();
                // SAFETY: only whole units inside the words are written.
                unsafe { global::store_four_relaxed(unit < units, self.words.offset(unit * 4), [ABSENT; 4]) };
            });
        }
    }

    /// Rounds `values` to `T`, and sends them as the patch with this `index`. What falls outside is left out.
    pub fn send(self, index: u32, values: Patch) {
        let left = index.saturating_mul(PATCH_SIDE);
        let own = values.map_pairs(|row, column, pair| self.pack(row, left.saturating_add(column), pair));
        // The pairs below, to the right, and both.
        let others = [8, 1, 9].map(|mask| own.butterfly(mask));
        values.each_pair(|lane, row, column, _| {
            let words = [own, others[0], others[1], others[2]].map(|words| *words.at(lane));
            self.post_if(
                row.is_multiple_of(2) & column.is_multiple_of(4),
                row,
                left.saturating_add(column),
                words,
            );
        });
    }

    /// Sends each lane's unit, at a row and a column that are rounded down to those of one. So a patch can come from several tasks.
    /// What falls outside is left out.
    pub fn scatter(self, items: Lanes<Option<(u32, u32, Unit)>>) {
        lanes::each_lane(|lane| {
            let (row, column, [upper, lower]) = items.at(lane).unwrap_or((u32::MAX, 0, [[0.0; 4]; 2]));
            let (row, column) = (row & !1, column & !3);
            let word = |down, right: usize, values: [f32; 4]| {
                self.pack(row | down, column | right as u32, [values[right], values[right + 1]])
            };
            self.post_if(
                true,
                row,
                column,
                [word(0, 0, upper), word(1, 0, lower), word(0, 2, upper), word(1, 2, lower)],
            );
        });
    }

    /// Waits for `N` units in each lane. `at` gives their rows and columns, as for [`scatter`](Self::scatter). What lies outside
    /// reads as zero.
    ///
    /// It is polled as [`recv`](Self::recv) is. Cancelling it loses nothing.
    #[task]
    pub async fn gather<const N: usize>(
        self,
        group: Warpgroup,
        at: Lanes<[Option<(u32, u32)>; N]>,
    ) -> Lanes<[Unit; N]> {
        let places = lanes::per_lane(|lane| {
            unroll::<_, N>(|index| {
                let (row, column) = at.at(lane)[index].unwrap_or((u32::MAX, 0));
                self.locate(row & !1, column & !3)
            })
        });
        let mut units = lanes::per_lane(|_| [[0; 4]; N]);
        retry(group, || {
            all_sent(lanes::per_lane(|lane| {
                let (units, mut highest) = (units.at_mut(lane), 0);
                unroll::<_, N>(|index| {
                    let (inside, address) = places.at(lane)[index];
                    // SAFETY: only a unit inside the words is read.
                    unsafe { global::load_four_relaxed(inside, address, &mut units[index]) };
                });
                unroll::<_, N>(|index| highest = highest.max(units[index][0]));
                highest
            }))
        })
        .await;
        lanes::per_lane(|lane| {
            unroll(|index| {
                let pair = |word: usize| cast::<u32, Packed<T>>(units.at(lane)[index][word]).widen();
                let [[a, b], [e, f], [c, d], [g, h]] = unroll(pair);
                [[a, b, c, d], [e, f, g, h]]
            })
        })
    }

    /// The word for two values from `column` on. Called by a lane.
    #[inline]
    fn pack(self, row: u32, column: u32, [a, b]: [f32; 2]) -> u32 {
        const { assert!(T::BYTES == 2, "a relay holds `bf16` or `f16`") };
        let inside = select_unpredictable(row < self.rows, self.columns.saturating_sub(column), 0);
        let kept = |value, offset| select_unpredictable(offset < inside, value, 0.0);
        mma::pack(T::FORMAT, kept(a, 0), kept(b, 1)).min(ABSENT - 1)
    }

    /// Called by a lane, for the unit at an even `row`.
    #[inline]
    fn post_if(self, condition: bool, row: u32, column: u32, words: [u32; 4]) {
        let (inside, address) = self.locate(row, column);
        // SAFETY: only a unit inside the words is written.
        unsafe { global::store_four_relaxed(condition & inside, address, words) };
    }

    /// Whether the unit at an even `row` is inside, and its address. A patch that has columns lies inside the words, and has room for whole pairs of rows.
    #[inline]
    fn locate(self, row: u32, column: u32) -> (bool, u64) {
        let at = (column / PATCH_SIDE)
            .wrapping_mul(patch_words(self.rows))
            .wrapping_add(unit(row % PATCH_SIDE, column));
        ((row < self.rows) & (column / PATCH_SIDE * PATCH_SIDE < self.columns), self.words.offset(at))
    }

    /// Waits for the 2048 columns from `2048 * index` on. What lies outside reads as zero.
    ///
    /// It never sleeps, and is polled in every round of its queue. Cancelling it loses nothing.
    pub fn recv(self, group: Warpgroup, index: u32) -> impl Task<Output = Vectors<T>> {
        self.recv_stacked(group, index, PATCH_SIDE)
    }

    /// The same for its first `height` rows. The next so many vectors have their next 2048 columns, and so on, so few rows take fewer trips.
    ///
    /// `height` is rounded up to 2, 4, 8 or 16.
    pub fn recv_stacked(self, group: Warpgroup, index: u32, height: u32) -> impl Task<Output = Vectors<T>> {
        let (pairs, pitch) = (height.clamp(2, PATCH_SIDE).next_power_of_two() / 2, patch_words(self.rows));
        let run = move |index: u32| {
            let left = index.saturating_mul(STRIP_COLUMNS);
            (left, self.columns.saturating_sub(left).min(STRIP_COLUMNS).next_multiple_of(PATCH_SIDE))
        };
        let mut vectors = Vectors::blank(run(index).1);
        // A lane's first word of each unit that it is to fetch starts as absent.
        let firsts = lanes::per_lane(|lane| {
            let (pair, first) = lane_place(lane);
            let ((left, columns), pair) =
                (run(index.saturating_add(pair >> pairs.trailing_zeros())), pair & (pairs - 1));
            let rest = select_unpredictable(pair * 2 < self.rows, columns.saturating_sub(first), 0);
            vectors.each_part(|column, words| {
                words.at_mut(lane)[0] = select_unpredictable(column < rest, ABSENT, 0)
            });
            let patch = left / PATCH_SIDE + first / PATCH_SIDE;
            self.words.offset(patch.wrapping_mul(pitch).wrapping_add(unit(pair * 2, first)))
        });
        retry(group, move || {
            let highest = lanes::per_lane(|lane| {
                let (pitch, mut highest) = (warp::opaque(pitch), 0);
                vectors.each_part(|column, words| {
                    let address = firsts.at(lane) + u64::from(column / PATCH_SIDE * 4) * u64::from(pitch);
                    let words = words.at_mut(lane);
                    // SAFETY: only rows of a patch that has columns are absent, and those lie inside the words.
                    unsafe { global::load_four_relaxed(words[0] == ABSENT, address, words) };
                });
                vectors.each_part(|_, words| highest = highest.max(words.at(lane)[0]));
                highest
            });
            all_sent(highest).map(|()| vectors)
        })
    }
}

/// From the highest first word of each lane's units.
#[inline]
fn all_sent(highest: Lanes<u32>) -> Result<(), Sent> {
    let waits = lanes::per_lane(|lane| *highest.at(lane) == ABSENT);
    // The warps go round together, so that they can agree to abort. Only after a vote does ptxas see that all lanes take the same way.
    if lanes::agreed(lanes::all_warps(lanes::ballot(waits) == 0)) { Ok(()) } else { Err(Sent) }
}

/// All patches have been sent. Another attempt is as quick as any test of that.
#[derive(Clone, Copy)]
struct Sent;

// SAFETY: it holds in every lane, and names no memory.
unsafe impl Condition for Sent {
    const WHAT: &'static str = "patches of a relay";
    const WATCHED: bool = false;

    fn holds(self) -> bool {
        true
    }

    fn watch(self) -> Watch {
        Watch::NONE
    }
}
