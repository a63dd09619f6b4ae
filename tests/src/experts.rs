//! A mixture of experts in `f64`.

use gpu_host::{Device, Layout};
use gpu_models::{Activation, ExpertWeights, Experts, Half, Result, Routing};

use crate::{activate, dot, softmax};

/// A layer on the host. Its weights lie as in [`ExpertWeights`].
#[allow(missing_docs)]
pub struct Mixture<T> {
    pub width: usize,
    pub inner: usize,
    pub router: Vec<T>,
    pub gate: Option<Vec<T>>,
    pub up: Vec<T>,
    pub down: Vec<T>,
    pub activation: Activation,
    pub routing: Routing,
}

impl<T: Half> Mixture<T> {
    /// For tokens between -1 and 1, its logits have a deviation of about 1.
    pub fn random(rng: &mut fastrand::Rng, [experts, width, inner]: [usize; 3], routing: Routing) -> Self {
        let mut weights = |rows: usize, columns: usize| {
            let scale = 3.0 / (columns as f32).sqrt();
            (0..rows * columns).map(|_| T::round((rng.f32() * 2.0 - 1.0) * scale)).collect()
        };
        let (router, up, down) =
            (weights(experts, width), weights(experts * inner, width), weights(experts * width, inner));
        Self { width, inner, router, gate: None, up, down, activation: Activation::Relu, routing }
    }

    /// Gives it gates, whose values are drawn from those of `up`.
    pub fn add_gates(&mut self, rng: &mut fastrand::Rng) {
        self.gate = Some(self.up.iter().map(|_| self.up[rng.usize(..self.up.len().min(1 << 16))]).collect());
    }

    /// The same layer on a device.
    pub async fn upload(&self, device: &Device) -> Result<Experts<T>> {
        let upload = |values, columns: usize| {
            device.upload(Layout::new(<[T]>::len(values) / columns, columns), values)
        };
        let weights = ExpertWeights::new(
            upload(&self.router[..], self.width).await?,
            upload(&self.up[..], self.width).await?,
            upload(&self.down[..], self.inner).await?,
        );
        let weights = match &self.gate {
            Some(gate) => weights.gated(upload(&gate[..], self.width).await?),
            None => weights,
        };
        Experts::new(device, weights, self.activation, self.routing)
    }

    /// A token's experts, each with its weight.
    pub fn route(&self, token: &[T]) -> Vec<(usize, f64)> {
        let logits: Vec<_> = self.router.chunks(self.width).map(|row| dot(row, token)).collect();
        let mut choices: Vec<_> = softmax(&logits).into_iter().enumerate().collect();
        choices.sort_by(|a, b| logits[b.0].total_cmp(&logits[a.0]));
        choices.truncate(self.routing.top as usize);
        let total = if self.routing.normalizes { choices.iter().map(|choice| choice.1).sum() } else { 1.0 };
        choices.into_iter().map(|(expert, weight)| (expert, weight / total)).collect()
    }

    /// A token's output.
    pub fn reference(&self, token: &[T]) -> Vec<f64> {
        let mut output = vec![0.0; self.width];
        for (expert, weight) in self.route(token) {
            let own = expert * self.width * self.inner..(expert + 1) * self.width * self.inner;
            let through = |weights: &[T]| {
                Vec::from_iter(weights[own.clone()].chunks(self.width).map(|row| dot(row, token)))
            };
            let (up, activated) = (through(&self.up), |x| activate(self.activation, x));
            let hidden: Vec<_> = match &self.gate {
                Some(gate) => {
                    through(gate).into_iter().zip(up).map(|(gate, up)| activated(gate) * up).collect()
                }
                None => up.into_iter().map(activated).collect(),
            };
            for (sum, row) in output.iter_mut().zip(self.down[own].chunks(self.inner)) {
                *sum += weight * row.iter().zip(&hidden).map(|(&w, x)| f64::from(w.into()) * x).sum::<f64>();
            }
        }
        output
    }
}
