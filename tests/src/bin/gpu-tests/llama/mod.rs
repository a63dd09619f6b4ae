//! The language model.

pub mod batching;
pub mod files;
pub mod generation;
pub mod logits;
pub mod sampling;

use fastrand::Rng;
use gpu_models::GenerateOptions;
use gpu_tests::llama::{Random, SMALLEST, Shape, THETA, TINY, generate};

fn warm(len: usize) -> GenerateOptions {
    GenerateOptions::new(len).temperature(1.0).seed(7)
}

/// No generation of so many tokens ends by itself during a test.
const ENDLESS: usize = 1 << 17;

fn endless(rng: &mut Rng) -> Random {
    let mut model = Random::new(rng, SMALLEST);
    model.config["max_position_embeddings"] = (2 * ENDLESS).into();
    model
}
