//! Which tensors become which layers.

use gpu_models::{LoadOptions, Model, Result, WeightLayout};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::{Scratch, bytes, npy, npz, refused};

type Tensors<'a> = &'a [(&'a str, &'a [usize])];

/// Each tensor counts up from `first`.
pub fn safetensors(tensors: Tensors, first: f32) -> Vec<u8> {
    let count = |shape: &[usize]| {
        bytes(&(0..shape.iter().product::<usize>()).map(|at| first + at as f32).collect::<Vec<_>>())
    };
    let data: Vec<_> = tensors.iter().map(|(_, shape)| count(shape)).collect();
    let views = tensors
        .iter()
        .zip(&data)
        .map(|((name, shape), data)| (name, TensorView::new(Dtype::F32, shape.to_vec(), data).unwrap()));
    safetensors::serialize(views, None).unwrap()
}

fn names(tensors: Tensors, prefixes: &[&str]) -> Result<String> {
    let scratch = Scratch::new();
    let model = Model::load_with(
        scratch.file("m", safetensors(tensors, 0.0)),
        &LoadOptions::new().layers(prefixes.iter().copied()),
    )?;
    Ok(model.layers().iter().map(|layer| &*layer.name).collect::<Vec<_>>().join(" "))
}

#[test]
fn layers_go_in_the_order_of_their_numbers_or_the_only_one_that_chains() {
    let square: Tensors = &[("n.10.weight", &[2, 2]), ("n.9.weight", &[2, 2]), ("n.2.weight", &[2, 2])];
    assert_eq!(names(square, &[]).unwrap(), "n.2 n.9 n.10");
    let named: Tensors = &[("input.weight", &[4, 3]), ("hidden.weight", &[4, 4]), ("head.weight", &[2, 4])];
    assert_eq!(names(named, &[]).unwrap(), "input hidden head");
    assert_eq!(names(&[("weight", &[2, 3]), ("bias", &[2])], &[]).unwrap(), "weight");

    let gated: Tensors = &[("gate.weight", &[8, 2]), ("up.weight", &[8, 2]), ("down.weight", &[2, 8])];
    refused(
        names(gated, &[]),
        "may allow several: give the right one with --layers. Its layers are `down` [2, 8], `gate` [8, 2], `up` [8, 2]",
    );
    assert_eq!(names(gated, &["up", "down"]).unwrap(), "up down");
    refused(names(&[("a.weight", &[4, 3]), ("b.weight", &[2, 5])], &[]), "no other order chains either");
    refused(names(&[("a.weight", &[4, 3]), ("b.bias", &[4])], &[]), "wrong answer: `b.bias` [4]");
    refused(names(&[("W1", &[4, 3])], &[]), "no NAME.weight of two dimensions, but only `W1` [4, 3]");
    refused(names(&[], &[]), "holds no tensors");
}

#[test]
fn names_that_give_no_order_are_never_taken_for_one() {
    let square = |layers: &[&str], prefixes: &[&str]| {
        let weights: Vec<_> = layers.iter().map(|layer| format!("{layer}.weight")).collect();
        names(&weights.iter().map(|name| (&**name, &[2, 2][..])).collect::<Vec<_>>(), prefixes)
    };
    for layers in [
        &["input", "hidden", "output"][..],
        &["fc", "fc2"],
        &["fc1", "fc2", "fc_in"],
        &["encoder.0", "decoder.0"],
        &["a1.0", "a1.1", "a2.0"],
        &["l1", "l01"],
        &["first", "last"],
    ] {
        refused(square(layers, &[]), "give the right one with --layers");
        assert_eq!(square(layers, layers).unwrap(), layers.join(" "));
    }
    let halves = ["encoder.0", "encoder.2", "decoder.0", "decoder.2"];
    assert_eq!(square(&halves, &["encoder", "decoder"]).unwrap(), halves.join(" "));
    refused(square(&["m.up", "m.down", "z"], &["m", "z"]), "give the right one with --layers");
    let chain: Tensors = &[("a.weight", &[4, 3]), ("b.weight", &[2, 4])];
    refused(names(chain, &["b", "a"]), "that is the order of --layers");
}

#[test]
fn a_folder_is_read_as_transformers_reads_it() {
    let (scratch, square) = (Scratch::new(), &[("a.weight", &[1, 1][..])]);
    scratch.file("model.safetensors.index.json", r#"{"weight_map": {"a.weight": "old.safetensors"}}"#);
    scratch.file("old.safetensors", safetensors(square, 1.0));
    let single = scratch.file("model.safetensors", safetensors(square, 2.0));
    let model = Model::load(scratch.0.path()).unwrap();
    assert_eq!((model.layers()[0].weight.values(), model.files()), (&[2.0][..], &[single][..]));
    scratch.file("adapter_config.json", "{}");
    refused(Model::load(scratch.0.path()), "adapter_config.json: an adapter is not applied");
}

#[test]
fn prefixes_pick_layers() {
    let large: Tensors = &[
        ("embed.weight", &[9, 2]),
        ("layer.1.norm.weight", &[2]),
        ("layer.1.mlp.fc1.weight", &[8, 2]),
        ("layer.1.mlp.fc1.bias", &[8]),
        ("layer.1.mlp.fc2.weight", &[2, 8]),
        ("layer.10.mlp.fc1.weight", &[8, 2]),
        ("layer.20.mlp.fc1.weight", &[8, 2]),
    ];
    for prefixes in [
        &["layer.1.mlp"][..],
        &["layer.1.mlp."],
        &["layer.1.mlp.fc"],
        &["layer.1.mlp.fc1", " layer.1.mlp.fc2"],
    ] {
        assert_eq!(names(large, prefixes).unwrap(), "layer.1.mlp.fc1 layer.1.mlp.fc2");
    }
    refused(names(large, &["layer.1"]), "wrong answer: `layer.1.norm.weight` [2].");
    refused(names(large, &["layer.2"]), "no tensor's name starts with `layer.2`");
    refused(names(large, &["layers.1.mlp"]), "Near matches are `layer.1.mlp`, ");
    refused(names(large, &["fc2"]), "Near matches are `layer.1.mlp.fc2`, ");
    refused(names(large, &["embed", "embed"]), "picks `embed.weight` twice");
}

#[test]
fn weights_can_be_stored_either_way_round_and_in_either_order() {
    let (scratch, data) = (Scratch::new(), bytes(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]));
    let (out_in, in_out) = (WeightLayout::OutIn, WeightLayout::InOut);
    for (is_fortran, shape, layout, expected) in [
        (false, "2, 3", out_in, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]),
        (true, "2, 3", out_in, [0.0, 2.0, 4.0, 1.0, 3.0, 5.0]),
        (false, "3, 2", in_out, [0.0, 2.0, 4.0, 1.0, 3.0, 5.0]),
    ] {
        let file = scratch.file("m.npz", npz(&[("a.weight.npy", npy("<f4", is_fortran, shape, &data))]));
        let model = Model::load_with(file, &LoadOptions::new().layout(layout)).unwrap();
        assert_eq!((model.inputs(), model.layers()[0].weight.values()), (3, &expected[..]));
    }
}

#[test]
fn the_index_decides_which_shard_holds_a_tensor() {
    let (scratch, square) = (Scratch::new(), &[1, 1][..]);
    let folder = scratch.0.path();
    // The first shard has a stale copy of the second's tensor, and the third is missing.
    let shard = scratch.file(
        "m-00001-of-00003.safetensors",
        safetensors(&[("a.weight", square), ("b.weight", square)], 1.0),
    );
    scratch.file("m-00002-of-00003.safetensors", safetensors(&[("b.weight", square)], 2.0));
    refused(Model::load(folder), "several files of weights and no `model.safetensors.index.json`");
    refused(Model::load(shard), "one shard of several");
    let index = |c: &str| {
        let map = serde_json::json!({ "weight_map": {
            "a.weight": "m-00001-of-00003.safetensors", "b.weight": "m-00002-of-00003.safetensors", "c.weight": c,
        }});
        scratch.file("model.safetensors.index.json", map.to_string())
    };
    for source in [&index("m-00003-of-00003.safetensors"), folder] {
        let model = Model::load_with(source, &LoadOptions::new().layers(["a", "b"])).unwrap();
        assert_eq!(
            model.layers().iter().map(|layer| layer.weight.values()[0]).collect::<Vec<_>>(),
            [1.0, 2.0]
        );
    }
    refused(Model::load(folder), "m-00003-of-00003.safetensors: No such file");
    refused(
        Model::load(index("m-00002-of-00003.safetensors")),
        "`c.weight`: the index puts it in this file, which does not",
    );
    refused(Model::load(index("../outside.safetensors")), "no file of its folder");
}

#[test]
fn only_the_tensors_that_are_used_are_read() {
    // A terabyte, of which the disk holds one page.
    const HUGE: u64 = 1 << 40;
    let header = serde_json::json!({
        "a.weight": { "dtype": "F32", "shape": [1, 1], "data_offsets": [0, 4] },
        "rest": { "dtype": "U8", "shape": [HUGE], "data_offsets": [4, 4 + HUGE] },
    });
    let (scratch, header) = (Scratch::new(), header.to_string());
    let start = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &bytes(&[7.0])].concat();
    let path = scratch.file("model.safetensors", &start);
    std::fs::File::options().write(true).open(path).unwrap().set_len(start.len() as u64 + HUGE).unwrap();
    let model = Model::load_with(scratch.0.path(), &LoadOptions::new().layers(["a"])).unwrap();
    assert_eq!(model.layers()[0].weight.values(), [7.0]);
}

#[test]
fn other_formats_are_named() {
    let scratch = Scratch::new();
    refused(Model::load(scratch.0.path()), "no .safetensors or .npz file");
    for (name, content, words) in [
        (
            "m.pt",
            npz(&[("m/data.pkl", vec![0x80, 2]), ("m/data/0", vec![0; 4])]),
            "safetensors.torch.save_file",
        ),
        (
            "pytorch_model.bin",
            b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.".to_vec(),
            "safetensors.torch.save_file",
        ),
        ("lfs", b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "git lfs pull"),
        ("array", npy("<f4", false, "0,", &[]), "a .npy file"),
        ("empty", Vec::new(), "it is empty"),
        ("bytes", npz(&[("a.weight.npy", npy("|i1", false, "1, 1", &[1]))]), "quantized"),
    ] {
        refused(Model::load(scratch.file(name, content)), words);
    }
    refused(Model::load(scratch.0.path()), "its weights are in `m.pt`, and a pickle");
}

/// As `safetensors.torch.save_model` writes a layer that is used twice.
#[test]
fn a_tensor_with_two_names_is_two_layers() {
    let weight =
        safetensors::tensor::TensorView::new(safetensors::Dtype::F32, vec![1, 1], &[0, 0, 0, 64]).unwrap();
    let notes = [("2.weight", "0.weight"), ("format", "pt")].map(|(key, value)| (key.into(), value.into()));
    let scratch = Scratch::new();
    let path = scratch.file(
        "model.safetensors",
        safetensors::serialize([("0.weight", weight)], Some(notes.into())).unwrap(),
    );
    let model = Model::load(path).unwrap();
    let layers = Vec::from_iter(model.layers().iter().map(|layer| (&*layer.name, layer.weight.values())));
    assert_eq!(layers, [("0", &[2.0][..]), ("2", &[2.0])]);
}
