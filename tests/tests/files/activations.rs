//! The activations that a `config.json` names.

use gpu_models::{Activation, LoadOptions, Model, Result};

use crate::weights::safetensors;
use crate::{Scratch, refused, saved};

fn folder(layers: usize, config: impl AsRef<[u8]>) -> Scratch {
    let (scratch, tensors) =
        (Scratch::new(), ["0.weight", "2.weight", "4.weight"].map(|name| (name, &[1, 1][..])));
    scratch.file("model.safetensors", safetensors(&tensors[..layers], 1.0));
    scratch.file("config.json", config);
    scratch
}

fn names(model: Result<Model>) -> Result<String> {
    let model = model?;
    let names = model.layers().iter().map(|layer| layer.activation.to_string());
    Ok(names.chain(model.has_softmax().then(|| "softmax".into())).collect::<Vec<_>>().join(" "))
}

#[test]
fn one_that_is_named_is_used() {
    for (config, expected) in [
        (r#"{"hidden_act": "gelu"}"#, "gelu none"),
        (
            r#"{"activation_function": "gelu_new", "summary_activation": null, "activation_dropout": 0.1}"#,
            "gelu-tanh none",
        ),
        (r#"{"model": {"actFn": "torch.nn.SiLU()"}}"#, "silu none"),
        (r#"{"layers": [{"type": "Linear"}, {"type": "Tanh"}, {"type": "Linear"}]}"#, "tanh none"),
        (r#"{"activation": "sigmoid", "output_activation": "softmax"}"#, "sigmoid none softmax"),
        (r#"{"activation": null, "final_act": "tanh"}"#, "none tanh"),
        (r#"{"action": "train", "factor": "linear"}"#, "relu none"),
    ] {
        for bytes in saved(config) {
            let folder = folder(2, bytes);
            for source in [folder.0.path(), &folder.0.path().join("model.safetensors")] {
                assert_eq!(names(Model::load(source)).unwrap(), expected, "{config}");
            }
        }
    }
}

#[test]
fn one_that_is_unclear_is_asked_for() {
    let given = LoadOptions::new().activation(Activation::Tanh);
    for config in [
        r#"{"hidden_act": "leaky_relu"}"#,
        r#"{"activation": {"class_name": "Mish"}}"#,
        r#"{"activation": 2}"#,
        r#"{"use_tanh": true}"#,
        r#"{"act": "gelu", "approximate": "tanh"}"#,
        r#"{"hidden_act": "gelu",}"#,
        "",
    ] {
        let folder = folder(2, config);
        refused(Model::load(folder.0.path()), "give --activation");
        assert_eq!(names(Model::load_with(folder.0.path(), &given)).unwrap(), "tanh none");
    }
    let dense = folder(1, r#"{"activation_function": "torch.nn.modules.activation.Tanh"}"#);
    refused(Model::load(dense.0.path()), "give --final-activation");
    let several = folder(2, r#"{"hidden_act": "gelu"}"#);
    let other = several.0.path().join("other.safetensors");
    std::fs::copy(several.0.path().join("model.safetensors"), &other).unwrap();
    refused(Model::load(other), "perhaps for other weights: give --activation");
}

#[test]
fn one_whose_place_is_unclear_is_asked_for() {
    for config in [
        r#"{"activations": ["tanh", "tanh"]}"#,
        r#"{"layers": [{"activation": "tanh"}, {"activation": "tanh"}]}"#,
        r#"{"head_activation": "sigmoid"}"#,
    ] {
        refused(Model::load(folder(2, config).0.path()), "--final-activation");
    }
    let load = |layers, config| names(Model::load(folder(layers, config).0.path())).unwrap();
    assert_eq!(load(3, r#"{"activations": ["tanh", "tanh"], "activation_dropout": 0.1}"#), "tanh tanh none");
    assert_eq!(load(2, r#"{"output_fn": "sigmoid"}"#), "relu sigmoid");
}
