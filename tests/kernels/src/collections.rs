//! The collections of `heapless` in arguments, requests, answers and channels, and behind a mutex.

use gpu_executor::heapless::{Deque, String, Vec};
use gpu_executor::sync::{Channel, Mutex};
use gpu_executor::{
    Atomics, Group, Message, Plain, Request, Requests, Roles, Share, Slice, Warp, Warpgroup, kernel, task,
};

#[derive(Clone, Debug, PartialEq, Plain)]
pub struct Found {
    pub label: String<18>,
    pub values: Vec<u64, 5>,
}

#[derive(Message)]
pub struct Search {
    table: Slice<u64>,
    indices: Vec<u32, 5>,
    name: String<7>,
}

/// Answers with those entries of a table that exist, under the name with a prefix.
#[kernel]
pub async fn search(warp: Warp, #[requests] requests: Share<Requests<Search, Found>>, prefix: String<11>) {
    let mut requests = warp.take(requests);
    while let Some(Request { body: Search { table, indices, name }, reply, .. }) = requests.recv().await {
        let values =
            indices.iter().filter(|&&index| index < table.len()).map(|&index| table.at(index)).collect();
        reply.send(warp, Found { label: prefix.chars().chain(name.chars()).collect(), values });
    }
}

type Batches = Channel<Vec<u32, 3>, 2>;

#[task]
async fn line_up(group: Warpgroup, batches: Batches, line: Mutex<Deque<u32, 8>>, first: Vec<u32, 8>) {
    for number in first {
        let mut line = line.lock(group).await;
        _ = line.push_front(number);
        if line.len() == 3 {
            _ = batches.send(group, core::iter::from_fn(|| line.pop_back()).collect()).await;
        }
    }
    batches.close(group);
}

/// Notes the numbers as they arrive in batches of three, and then those that are left in the line, from the last on.
#[kernel]
pub fn batches(
    notes: Atomics<u32>,
    numbers: Vec<u32, 8>,
    #[shared] batches: Batches,
    #[shared] line: Mutex<Deque<u32, 8>>,
) -> impl Roles {
    #[task]
    async fn note(warp: Warp, notes: Atomics<u32>, batches: Batches, line: Mutex<Deque<u32, 8>>) {
        let note = |&number: &u32| notes.store(warp, 1 + notes.fetch_add(warp, 0, 1), number);
        while let Some(batch) = batches.recv(warp).await {
            batch.iter().for_each(note);
        }
        line.lock(warp).await.iter().for_each(note);
    }
    (
        Warpgroup::role(move |group| line_up(group, batches, line, numbers)),
        Warp::role(move |warp| note(warp, notes, batches, line)),
    )
}
