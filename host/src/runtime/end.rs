//! What the host can wait for.

use std::sync::{Arc, OnceLock};

use super::{Mark, Tally};
use crate::Result;
use crate::runtime::call::Call;

/// Something to wait for.
#[derive(Clone)]
pub enum End {
    Mark(Mark),
    Call(Arc<Call>),
    /// The end of a call, or an item of its stream.
    News(Arc<Call>),
    Load(Arc<OnceLock<Result<()>>>),
    Zero(Arc<Tally>),
}

impl End {
    pub fn is_done(&self) -> bool {
        match self {
            Self::Mark(mark) => mark.is_done(),
            Self::Call(call) => call.is_done(),
            Self::News(call) => call.has_news(),
            Self::Load(outcome) => outcome.get().is_some(),
            Self::Zero(tally) => tally.count() == 0,
        }
    }
}
