//! Kernels that keep a handle for longer than they were meant to have it.

use gpu_executor::{
    Atomics, DisjointSlice, Group, Request, Requests, Roles, Share, Slice, Warp, kernel, thread,
};

/// Adds one to the buffer of this stay's first request, at every request.
#[kernel]
pub fn adds_to_first(#[requests] requests: Share<Requests<Atomics<u32>, ()>>) -> impl Roles {
    Warp::role(move |warp| {
        let (mut requests, mut first) = (warp.take(requests), None);
        (async move {
            while let Some(Request { body, reply, .. }) = requests.recv().await {
                first.get_or_insert(body).fetch_add(warp, 0, 1);
                reply.send(warp, ());
            }
        },)
    })
}

/// Answers with the last element of this request's slice, and with whether that of the stay's first is still what it was.
#[kernel]
pub fn rereads_first(#[requests] requests: Share<Requests<Slice<u32>, [u32; 2]>>) -> impl Roles {
    let last = |values: Slice<u32>| values.at(values.len() - 1);
    Warp::role(move |warp| {
        let (mut requests, mut first) = (warp.take(requests), None);
        (async move {
            while let Some(Request { body, reply, .. }) = requests.recv().await {
                let (kept, then) = *first.get_or_insert((body, last(body)));
                reply.send(warp, [last(body), (last(kept) == then).into()]);
            }
        },)
    })
}

#[cfg(not(target_arch = "nvptx64"))]
mod stash {
    pub extern crate std;

    std::thread_local! {
        pub static OUTPUT: core::cell::Cell<Option<gpu_executor::DisjointSlice<u32>>> = const { core::cell::Cell::new(None) };
        pub static SLICE: core::cell::Cell<Option<gpu_executor::Slice<u32>>> = const { core::cell::Cell::new(None) };
    }
}

/// On the simulator, reads the slice of the last launch on its stream, if there was one. Only that build can have a static.
#[kernel]
pub fn reads_earlier(values: Slice<u32>, out: Atomics<u32>) -> impl Roles {
    Warp::role(move |warp| {
        #[cfg(not(target_arch = "nvptx64"))]
        let values = stash::SLICE.replace(Some(values)).unwrap_or(values);
        (async move { out.store(warp, 0, values.at(values.len() / 2)) },)
    })
}

/// Writes 7. On the simulator, which has a heap, it does so through a reference that lasts for ever.
#[kernel]
pub fn leaks_its_output(out: DisjointSlice<u32>) {
    #[cfg(not(target_arch = "nvptx64"))]
    let (_spare, out) = match stash::OUTPUT.take() {
        // Dropping another thread's handle must not make up for it.
        Some(spare) => (spare, stash::std::boxed::Box::leak(stash::std::boxed::Box::new(out))),
        None => return stash::OUTPUT.set(Some(out)),
    };
    #[cfg(target_arch = "nvptx64")]
    let out = &mut { out };
    if let Some(own) = out.get_mut(thread::index_1d()) {
        *own = 7;
    }
}
