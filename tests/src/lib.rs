//! What the tests and the benchmarks share: seeded data, and references in `f64`.

pub mod attention;
pub mod experts;
pub mod llama;
pub mod scaled;

use std::path::PathBuf;

use gpu_models::{Activation, Array, Linear, Model, Number};

/// `len` values between -1 and 1.
pub fn random<T: Number>(rng: &mut fastrand::Rng, len: usize) -> Vec<T> {
    (0..len).map(|_| T::round(rng.f32() * 2.0 - 1.0)).collect()
}

/// The same values in `f64`.
pub fn widen<T: Number>(values: &[T]) -> Vec<f64> {
    values.iter().map(|&value| f64::from(value.into())).collect()
}

fn dot<T: Number>(a: &[T], b: &[T]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a.into()) * f64::from(b.into())).sum()
}

/// The softmax of finite logits, however large.
pub fn softmax(logits: &[f64]) -> Vec<f64> {
    let peak = logits.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = logits.iter().map(|logit| (logit - peak).exp()).sum();
    logits.iter().map(|logit| (logit - peak).exp() / total).collect()
}

/// The norm of the difference over the norm of `expected`. Infinite for a NaN or a wrong length.
pub fn relative_error<T: Number>(actual: &[T], expected: &[f64]) -> f64 {
    let difference: f64 = widen(actual).iter().zip(expected).map(|(a, e)| (a - e).powi(2)).sum();
    let error = (difference / expected.iter().map(|e| e * e).sum::<f64>().max(f64::MIN_POSITIVE)).sqrt();
    if error.is_nan() || actual.len() != expected.len() { f64::INFINITY } else { error }
}

/// A model of these widths, whose values neither grow nor fade. ReLU follows all but the last layer.
pub fn random_model(rng: &mut fastrand::Rng, widths: &[usize]) -> Model {
    let layer = |(index, &[inputs, outputs]): (usize, &[usize; 2])| {
        let scale = (6.0 / inputs as f32).sqrt();
        Linear {
            name: index.to_string(),
            weight: Array::from_fn(outputs, inputs, |_, _| (rng.f32() * 2.0 - 1.0) * scale),
            bias: Some(random(rng, outputs)),
            activation: if index + 2 < widths.len() { Activation::Relu } else { Activation::None },
        }
    };
    Model::new(widths.array_windows().enumerate().map(layer).collect()).expect("the widths chain")
}

/// By PyTorch's formulas.
pub fn activate(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::None => x,
        Activation::Relu => {
            if x < 0.0 {
                0.0
            } else {
                x
            }
        }
        Activation::Gelu => 0.5 * x * (1.0 + libm::erf(x / 2f64.sqrt())),
        Activation::GeluTanh => {
            0.5 * x * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        Activation::Silu => x / (1.0 + (-x).exp()),
        Activation::Tanh => x.tanh(),
        Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        other => unreachable!("{other:?} has no reference"),
    }
}

/// A model's outputs before any softmax, computed in `f64`.
pub fn reference(model: &Model, input: &Array) -> Vec<f64> {
    let apply = |x: Vec<f64>, Linear { weight, bias, activation, .. }: &Linear| {
        let output = |row| {
            let dot: f64 = weight.row(row).iter().zip(&x).map(|(&w, x)| f64::from(w) * x).sum();
            let sum = dot + bias.as_ref().map_or(0.0, |bias| f64::from(bias[row]));
            activate(*activation, sum)
        };
        (0..weight.rows()).map(output).collect()
    };
    (0..input.rows()).flat_map(|row| model.layers().iter().fold(widen(input.row(row)), apply)).collect()
}

/// A file of `examples/data`, there or in `dist/`.
pub fn data(file: &str) -> PathBuf {
    let (packed, source) =
        (sibling("data"), PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../examples/data"));
    if packed.is_dir() { packed } else { source }.join(file)
}

/// A file beside the running program.
pub fn sibling(name: &str) -> PathBuf {
    std::env::current_exe().expect("the program has a path").with_file_name(name)
}
