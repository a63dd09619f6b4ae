//! A resident kernel, as the runtime sees it.

use std::sync::Arc;
use std::time::Duration;

use super::StreamState;
use crate::Error;

pub trait Guest: Send + Sync {
    fn stream(&self) -> &Arc<StreamState>;

    fn is_present(&self) -> bool;

    /// Whether it has left for good.
    fn is_gone(&self) -> bool;

    /// Whether it has been told to leave, and has answered all that it was sent.
    fn should_be_gone(&self) -> bool;

    fn has_failed(&self) -> bool;

    /// Tells it to leave, if it is there, and to stay away until it is called.
    fn dismiss(&self);

    /// Fetches the answers that have come.
    fn collect(&self);

    /// If its stay has ended, lets go of what that held, and fails the requests that are left. `fault` is the device's.
    fn settle(&self, fault: Option<&Error>);

    /// The reactor's work for it. Gives how soon it wants more.
    fn tend(self: Arc<Self>) -> Option<Duration>;
}
