//! The same thing on several devices, of which each request takes the least loaded.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpu_executor::{Answer, Message};

use crate::error::invalid;
use crate::runtime::{Counted, Tally};
use crate::{Argument, Device, Resident, Result};

/// An `S` on each of several devices: a [`Resident`], a model, or whatever serves requests.
pub struct DevicePool<S> {
    members: Vec<Member<S>>,
    /// Where the search starts, so that equally loaded devices take turns.
    next: AtomicUsize,
}

struct Member<S> {
    device: Device,
    server: S,
    load: Tally,
}

/// One member of a [`DevicePool`], which counts as one request more until this is dropped.
pub struct Lease<'a, S> {
    member: &'a Member<S>,
    _counted: Counted<'a>,
}

impl<S> DevicePool<S> {
    /// Calls `start` for each of `devices`, such as those of [`Device::gpus`].
    pub async fn start<E: From<crate::Error>>(
        devices: impl IntoIterator<Item = Device>,
        mut start: impl AsyncFnMut(&Device) -> Result<S, E>,
    ) -> Result<Self, E> {
        let mut members = Vec::new();
        for device in devices {
            members.push(Member { server: start(&device).await?, device, load: Tally::default() });
        }
        if members.is_empty() {
            invalid("a pool needs a device, and was given none")?;
        }
        Ok(Self { members, next: AtomicUsize::new(0) })
    }

    /// The member with the fewest requests. A device that has failed, or holds a resident kernel that has panicked, is
    /// taken only if all do.
    pub fn least_loaded(&self) -> Lease<'_, S> {
        let (before, after) =
            self.members.split_at(self.next.fetch_add(1, Ordering::Relaxed) % self.members.len());
        let load = |member: &&Member<S>| (member.device.runtime.has_failures(), member.load.count());
        let member = after.iter().chain(before).min_by_key(load).unwrap_or(&self.members[0]);
        Lease { member, _counted: member.load.enter() }
    }

    /// Each device, with what it runs.
    pub fn members(&self) -> impl Iterator<Item = (&Device, &S)> {
        self.members.iter().map(|member| (&member.device, &member.server))
    }
}

impl<Q: Message, A: Answer> DevicePool<Resident<Q, A>> {
    /// Calls the kernel of the least loaded device.
    ///
    /// A buffer belongs to one device. To pass one, choose with [`least_loaded`](Self::least_loaded) first.
    pub async fn call(&self, request: impl Argument<Q::Wire>) -> Result<A::Received> {
        self.least_loaded().call(request).await
    }
}

impl<S> Lease<'_, S> {
    /// The device that it is on.
    pub fn device(&self) -> &Device {
        &self.member.device
    }
}

impl<S> Deref for Lease<'_, S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.member.server
    }
}
