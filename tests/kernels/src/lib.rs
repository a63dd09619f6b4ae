//! Kernels that exercise the executor. The tests in `gpu-tests` say what each must give.

#![no_std]
#![deny(unsafe_code)]
#![allow(missing_docs)]

pub mod arrays;
pub mod collections;
pub mod combinators;
pub mod copies;
pub mod custom;
pub mod drops;
pub mod errands;
pub mod exchange;
pub mod faults;
pub mod halos;
pub mod idioms;
pub mod instances;
pub mod kept;
pub mod lanes;
pub mod manual;
pub mod mishaps;
pub mod ops;
pub mod owners;
pub mod pairs;
pub mod pipes;
pub mod plain;
pub mod products;
pub mod queue;
pub mod registers;
pub mod relay;
pub mod resident;
pub mod spawn;
pub mod stress;
pub mod stuck;
pub mod sync;
pub mod tiles;
pub mod wakes;

use gpu_executor::{Plain, Requests, Share, Warp, task};

/// How a kernel that computes one result hands it over: it is resident, and is asked.
pub type Report<A> = Share<Requests<(), A>>;

#[task]
async fn report<A: Plain>(warp: Warp, mut requests: Requests<(), A>, result: A) {
    while let Some(request) = requests.recv().await {
        request.reply.send(warp, result.clone());
    }
}

/// Folds a value into a digest that depends on their order.
pub fn mix(digest: u32, value: u32) -> u32 {
    digest.wrapping_mul(31).wrapping_add(value + 1)
}
