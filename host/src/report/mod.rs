//! Makes reports of what probes have recorded.
//!
//! | Files | Go from | To |
//! |---|---|---|
//! | `tables`, `others`, `hang` | The warps' tables | What each task waits for, and for whom |
//! | `spans`, `timeline` | The log | A timeline |

mod hang;
mod inspect;
mod others;
pub mod spans;
mod tables;
mod texts;
mod timeline;

pub use inspect::Inspect;
pub use texts::Texts;
use texts::{awaited, part_of};
pub use timeline::Timeline;
