//! Loads models, and plans them onto `gpu-kernels`.
//!
//! ```no_run
//! # async fn example() -> gpu_models::Result<()> {
//! use gpu_host::{Backend, Device};
//! use gpu_models::{Array, Mlp, Model};
//!
//! let model = Model::load("model.safetensors")?;
//! let mlp = Mlp::start(&Device::open(Backend::Auto)?, &model, model.dtype()).await?;
//! let logits = mlp.infer(&Array::load("input.npy")?).await?;
//! # Ok(())
//! # }
//! ```

#![cfg_attr(
    not(all(
        feature = "attention",
        feature = "experts",
        feature = "gemm",
        feature = "llama",
        feature = "mlp"
    )),
    allow(dead_code)
)]

mod array;
#[cfg(feature = "files")]
mod checkpoint;
mod dtype;
mod error;
#[cfg(feature = "experts")]
mod experts;
#[cfg(feature = "files")]
mod files;
mod instances;
#[cfg(feature = "files")]
pub mod limits;
#[cfg(feature = "llama")]
mod llama;
#[cfg(feature = "files")]
mod load;
#[cfg(feature = "mlp")]
mod mlp;
mod model;
#[cfg(feature = "mlp")]
mod network;
pub mod ops;
#[cfg(feature = "output")]
mod output;
#[cfg(any(feature = "experts", feature = "gemm"))]
mod parts;
#[cfg(any(feature = "gemm", feature = "mlp"))]
mod planner;
#[cfg(feature = "text")]
mod prompts;
#[cfg(feature = "files")]
mod settings;
mod spares;
#[cfg(feature = "text")]
mod tokenizer;

pub use array::Array;
pub use dtype::{Dtype, Half, Number};
pub use error::{Error, Result};
#[cfg(feature = "experts")]
pub use experts::{ExpertWeights, Experts};
#[cfg(feature = "files")]
pub use files::{CsvOptions, Decimal, Reader, Writer};
pub use gpu_kernels::Activation;
#[cfg(feature = "experts")]
pub use gpu_kernels::Routing;
#[cfg(feature = "llama")]
pub use llama::{GenerateOptions, Llama, LlamaModel, Tokens};
#[cfg(feature = "files")]
pub use load::{FinalActivation, LoadOptions, WeightLayout};
#[cfg(feature = "mlp")]
pub use mlp::Mlp;
pub use model::{Linear, Model};
#[cfg(feature = "mlp")]
pub use network::{Network, Plan};
#[cfg(feature = "output")]
pub use output::OutputFile;
#[cfg(feature = "text")]
pub use prompts::read_prompts;
#[cfg(feature = "text")]
pub use tokenizer::{Decoder, Tokenizer};
