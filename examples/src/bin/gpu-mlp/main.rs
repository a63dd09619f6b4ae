//! Runs a multi-layer perceptron as one kernel.

mod demo;
mod doctor;
mod stream;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anstream::eprintln;
use anyhow::{Result, anyhow};
use clap::Parser;
use clap::builder::BoolishValueParser;
use gpu_examples::cli::{Target, exit_code, unless_interrupted};
use gpu_kernels::mlp::teams::teams_f32_compact;
use gpu_models::{
    Activation, CsvOptions, Decimal, Dtype, FinalActivation, LoadOptions, Mlp, Model, Reader, WeightLayout,
    Writer,
};

/// Runs a stack of Linear layers as one kernel, and gives PyTorch's answer or says why not.
///
/// With no files it runs a small demo, and checks the result.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// A .safetensors or .npz file, a folder, or the name of a model on Hugging Face
    #[arg(long, value_name = "SOURCE", requires = "input")]
    weights: Option<PathBuf>,
    /// A .npy, CSV or TSV file with a row for each sample
    #[arg(long, value_name = "FILE", requires = "weights")]
    input: Option<PathBuf>,
    /// The .npy, .csv or .tsv file to write [default: CSV on standard output]
    #[arg(long, value_name = "FILE", requires = "weights")]
    output: Option<PathBuf>,
    /// Only the layers whose names start with these, in this order
    #[arg(long, value_name = "PREFIX,...", value_delimiter = ',', requires = "weights")]
    layers: Vec<String>,
    /// The sides of a stored weight: out-in as in PyTorch's Linear, or in-out as in Keras and GPT-2
    #[arg(long, default_value = "out-in", requires = "weights")]
    layout: WeightLayout,
    /// Between layers: relu, gelu, gelu-tanh, silu, tanh, sigmoid or none
    #[arg(long, value_name = "NAME", default_value = "relu", requires = "weights")]
    activation: Activation,
    /// After the last layer: any of those, or softmax
    #[arg(long, value_name = "NAME", default_value = "none", requires = "weights")]
    final_activation: FinalActivation,
    /// f32, bf16 or f16 [default: the weights' own, and f32 for f64]
    #[arg(long, requires = "weights")]
    dtype: Option<Dtype>,
    /// Whether a CSV file's first full row holds names [default: if it has no number]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true, requires = "weights")]
    header: Option<bool>,
    /// A CSV file's decimal mark [default: as its numbers show]
    #[arg(long, value_name = "point|comma", requires = "weights")]
    decimal: Option<Decimal>,
    /// Report the driver, GPUs, kernels and toolchain, and what to do about each lack
    #[arg(long, conflicts_with = "weights")]
    doctor: bool,
    #[command(flatten)]
    target: Target,
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    if options.doctor {
        doctor::report();
        return ExitCode::SUCCESS;
    }
    exit_code(match (&options.weights, &options.input) {
        (Some(weights), Some(input)) => run(&options, weights, input).await,
        _ => options.target.run(teams_f32_compact(), demo::run).await,
    })
}

async fn run(options: &Options, weights: &Path, input: &Path) -> Result<()> {
    let load = LoadOptions::new().layers(&options.layers).layout(options.layout).progress(true);
    let model = Model::load_with(
        weights,
        &load.activation(options.activation).final_activation(options.final_activation),
    )?;
    let reader = open_input(options, input, &model)?;
    let create = |path| Writer::create(path, reader.leading_dimensions(), model.outputs());
    let mut writer = options.output.as_ref().map(create).transpose()?;

    let dtype = options.dtype.unwrap_or(model.dtype());
    let infer = async |device| {
        let names: Vec<_> =
            model.layers().iter().map(|layer| format!("{} ({})", layer.name, layer.weight.rows())).collect();
        eprintln!("Model: {} inputs -> {}", model.inputs(), names.join(" -> "));
        let mlp = Arc::new(Mlp::start(&device, &model, dtype).await?);
        let rows = stream::run(mlp.clone(), &model, reader, writer.as_mut()).await?;
        if let Some(mlp) = Arc::into_inner(mlp) {
            mlp.shutdown().await?;
        }
        writer.map(Writer::finish).transpose()?;
        let place =
            options.output.as_ref().map_or("standard output".into(), |path| path.display().to_string());
        eprintln!(
            "Ran {} layers in {dtype}, and wrote {rows} x {} values to {place}",
            names.len(),
            model.outputs()
        );
        Ok(())
    };
    unless_interrupted(options.target.clone().with_status_on_stderr().run(teams_f32_compact(), infer)).await
}

/// An input that fits another side of some layer suggests weights, or layers, that are the wrong way round.
fn open_input(options: &Options, path: &Path, model: &Model) -> Result<Reader> {
    let mut csv = CsvOptions::new();
    (csv.header, csv.decimal) = (options.header, options.decimal);
    let fits = |columns| Reader::open(path, columns, csv).and_then(|mut reader| reader.read(1));
    let check = || if path.is_file() { fits(model.inputs()).map(drop) } else { Ok(()) };
    check().and_then(|()| Reader::open(path, model.inputs(), csv)).map_err(|error| {
        let mut widths = model.layers().iter().map(|layer| layer.weight.rows());
if !(path.is_file() && widths.any(|width| fits(width).is_ok())) {
            return error.into();
        }
        let other = if options.layout == WeightLayout::OutIn { "in-out" } else { "out-in" };
        let first = &model.layers()[0].name;
anyhow!("{error}. It fits another side of the layers: if `{first}` is not the first, give their order with --layers, or else try --layout {other}")
    })
}
