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

mod array;
mod checkpoint;
mod dtype;
mod error;
mod experts;
mod files;
pub mod limits;
mod llama;
mod load;
mod mlp;
mod model;
mod network;
pub mod ops;
mod settings;
mod spares;
mod tiling;
#[cfg(feature = "text")]
mod tokenizer;

pub use array::Array;
pub use dtype::{Dtype, Half, Number};
pub use error::{Error, Result};
pub use experts::{ExpertWeights, Experts};
pub use files::{CsvOptions, Decimal, OutputFile, Reader, Writer};
pub use gpu_kernels::{Activation, Routing};
pub use llama::{GenerateOptions, Llama, LlamaModel, Tokens};
pub use load::{FinalActivation, LoadOptions, WeightLayout};
pub use mlp::Mlp;
pub use model::{Linear, Model};
pub use network::{Network, Plan};
#[cfg(feature = "text")]
pub use tokenizer::{Decoder, Tokenizer};
