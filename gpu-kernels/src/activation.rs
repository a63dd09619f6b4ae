//! What follows a layer's bias.

use core::hint::select_unpredictable;

use gpu_executor::strip::Patch;
use gpu_executor::{Columns, GpuFloat, Plain, RegisterTile, Width, float};

/// A function applied to each output of a layer. NaN and infinity go through each as they do in PyTorch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Plain)]
#[non_exhaustive]
pub enum Activation {
    /// The value itself.
    None,
    /// Zero for a negative value.
    Relu,
    /// The value times the normal distribution function of it.
    Gelu,
    /// GELU as approximated with a hyperbolic tangent, as in GPT-2.
    GeluTanh,
    /// The value times its sigmoid. Also called swish.
    Silu,
    /// The hyperbolic tangent.
    Tanh,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
}

impl Activation {
    pub(crate) fn apply<const N: u32>(self, values: RegisterTile<N>) -> RegisterTile<N>
    where
        Columns<N>: Width,
    {
        match self {
            Self::None => values,
            Self::Relu => values.map(relu),
            smooth => {
                let curve = Curve::new(smooth);
                values.map_in_turns(|x| curve.at(x))
            }
        }
    }

    /// A `match` on all kinds becomes a jump through a table, which is slow where a layer takes microseconds.
    pub(crate) fn apply_to_patch(self, values: Patch) -> Patch {
        if self == Self::Relu {
            return values.map(relu);
        }
        let curve = Curve::new(self);
        values.map(|x| select_unpredictable(self == Self::None, x, curve.at(x)))
    }
}

#[inline]
fn relu(x: f32) -> f32 {
    float::maximum(x, 0.0)
}

#[inline]
pub(crate) fn silu(x: f32) -> f32 {
    x * sigmoid(x)
}

#[inline]
fn sigmoid(x: f32) -> f32 {
    float::fast_recip(1.0 + float::fast_exp2(x * -core::f32::consts::LOG2_E))
}

/// Every smooth activation is made of `sigmoid(x * p(x^2))`, for a polynomial `p`. So one piece of code serves all.
#[derive(Clone, Copy)]
struct Curve {
    /// From the constant term on.
    terms: [f32; 7],
    is_gate: bool,
    is_tanh: bool,
}

impl Curve {
    /// Fitted to the logit of the normal distribution function, so that GELU is right to 7e-8.
    const GELU: [f32; 7] =
        [1.5957689, 0.07266799, -6.604998e-5, -1.1050909e-4, 7.939099e-6, -2.668042e-7, 3.6065662e-9];
    /// Twice the root of 2 / π, and 0.044715 of that.
    const GELU_TANH: [f32; 2] = [1.5957692, 0.071354814];
    /// Where the fit ends. Both kinds of GELU are within 1e-7 of ReLU from there on.
    const LAST_SQUARE: f32 = 31.0;
    /// Below this, two terms of its series give tanh more exactly than a difference from 1 does.
    const SMALL_SQUARE: f32 = 1.0 / 256.0;

    fn new(activation: Activation) -> Self {
        let is_tanh = activation == Activation::Tanh;
        let terms = match activation {
            Activation::Gelu => Self::GELU,
            Activation::GeluTanh => [Self::GELU_TANH[0], Self::GELU_TANH[1], 0.0, 0.0, 0.0, 0.0, 0.0],
            _ => [if is_tanh { 2.0 } else { 1.0 }, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
        };
        Self { terms, is_gate: !is_tanh && activation != Activation::Sigmoid, is_tanh }
    }

    #[inline]
    fn at(self, x: f32) -> f32 {
        let (square, [rest @ .., last]) = ((x * x).min(Self::LAST_SQUARE), self.terms);
        let factor = rest.into_iter().rev().fold(last, |sum, term| GpuFloat::mul_add(sum, square, term));
        let sigmoid = sigmoid(x * factor);
        let series = GpuFloat::mul_add(x * square, -1.0 / 3.0, x);
        let tanh =
            select_unpredictable(square < Self::SMALL_SQUARE, series, GpuFloat::mul_add(sigmoid, 2.0, -1.0));
        select_unpredictable(self.is_tanh, tanh, select_unpredictable(self.is_gate, x * sigmoid, sigmoid))
    }
}

#[cfg(not(target_arch = "nvptx64"))]
const NAMES: [(Activation, &str); 7] = [
    (Activation::Relu, "relu"),
    (Activation::Gelu, "gelu"),
    (Activation::GeluTanh, "gelu-tanh"),
    (Activation::Silu, "silu"),
    (Activation::Tanh, "tanh"),
    (Activation::Sigmoid, "sigmoid"),
    (Activation::None, "none"),
];

#[cfg(not(target_arch = "nvptx64"))]
impl core::str::FromStr for Activation {
    type Err = std::string::String;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let known = NAMES.into_iter().find(|(_, known)| *known == name);
        let all = || NAMES.map(|(_, name)| name).join(", ");
        known
            .map(|(known, _)| known)
            .ok_or_else(|| std::format!("there is no activation `{name}`: use {}", all()))
    }
}

#[cfg(not(target_arch = "nvptx64"))]
impl core::fmt::Display for Activation {
    fn fmt(&self, formatter: &mut core::fmt::Formatter) -> core::fmt::Result {
        NAMES
            .into_iter()
            .filter(|(known, _)| known == self)
            .try_for_each(|(_, name)| formatter.write_str(name))
    }
}
