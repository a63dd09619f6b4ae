//! The resident language model.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use gpu_models::{Error, GenerateOptions, LlamaModel, Tokenizer};
use gpu_python::{Home, Items, Place, Settings, open_own, wait};
use pyo3::prelude::*;

use crate::error::{load, raise};

#[pyclass(frozen)]
pub struct Llama {
    llama: Arc<gpu_models::Llama>,
    /// A prompt of tokens needs none.
    tokenizer: Result<Arc<Tokenizer>, Error>,
    home: Home,
}

/// The most tokens, the temperature, the seed, the stops if they are not the model's, whether a chat's end is one too, and the filters.
#[derive(FromPyObject)]
struct Options(usize, f32, u64, Option<Vec<u32>>, bool, Filters);

/// Top-k, top-p, min-p and the penalty.
type Filters = (Option<u32>, Option<f32>, Option<f32>, Option<f32>);

#[pymethods]
impl Llama {
    #[new]
    fn new(
        py: Python,
        path: PathBuf,
        device: Option<&str>,
        settings: Settings,
        cache_tokens: Option<usize>,
    ) -> PyResult<Self> {
        let (device, mut serving) = (open_own(py, Place::named(py, device)?)?, settings.serving()?);
        // One thread runs all simulated blocks, so more of them would only wait for each other.
        if device.is_simulated() && serving.block_limit().is_none() {
            serving = serving.blocks(1);
        }
        let (model, tokenizer) =
            load(py, move || Ok((LlamaModel::load_with_progress(&path)?, Tokenizer::load(&path))))?;
        let model = cache_tokens.into_iter().fold(model, LlamaModel::cache_tokens);
        let llama = wait(py, gpu_models::Llama::start_with(&device, &model, serving))?.map_err(raise)?;
        Ok(Self { llama: Arc::new(llama), tokenizer: tokenizer.map(Arc::new), home: Home::new(device) })
    }

    #[getter]
    fn device(&self) -> String {
        self.home.device.to_string()
    }

    fn encode(&self, py: Python, text: &str) -> PyResult<Vec<u32>> {
        py.detach(|| self.tokenizer.clone()?.encode(text)).map_err(raise)
    }

    fn encode_chat(&self, py: Python, messages: Vec<(String, String)>) -> PyResult<Vec<u32>> {
        let messages = Vec::from_iter(messages.iter().map(|(role, text)| (&**role, &**text)));
        py.detach(|| self.tokenizer.clone()?.encode_chat(&messages)).map_err(raise)
    }

    /// Gives the bytes of each token, or if it `decodes` those of each piece of text.
    fn generate(&self, py: Python, prompt: Vec<u32>, options: Options, decodes: bool) -> PyResult<Items> {
        let Options(most, temperature, seed, stops, is_chat, (top_k, top_p, min_p, penalty)) = options;
        let (llama, tokenizer) =
            (self.llama.clone(), decodes.then(|| self.tokenizer.clone()).transpose().map_err(raise)?);
        let options = stops
            .into_iter()
            .fold(GenerateOptions::new(most).temperature(temperature).seed(seed), GenerateOptions::stops);
        let options = options.top_k(top_k).top_p(top_p).min_p(min_p).repetition_penalty(penalty);
        let options =
            options.also_stops(self.tokenizer.iter().filter(|_| is_chat).filter_map(|own| own.chat_end()));
        // Nothing runs until it is polled, and a bad prompt is refused now.
        drop(llama.generate(&prompt, &options).map_err(raise)?);
        self.home.visit(py)?;
        let items = async_stream::try_stream! {
            let mut decoder = tokenizer.as_ref().map(|tokenizer| tokenizer.decoder(&prompt));
            for await token in llama.generate(&prompt, &options)? {
                yield match &mut decoder {
                    Some(decoder) => decoder.push(token?)?.into_bytes(),
                    None => token?.to_le_bytes().to_vec(),
                };
            }
            if let Some(decoder) = decoder {
                yield decoder.finish()?.into_bytes();
            }
        };
        Ok(Items::new(items.map_err(raise).boxed()))
    }
}
