//! Runs a multi-layer perceptron as one kernel.

mod doctor;
mod stream;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anstream::eprintln;
use anyhow::{Result, bail};
use clap::Parser;
use clap::builder::{BoolishValueParser, TypedValueParser};
use gpu_examples::cli::{Target, exit_code};
use gpu_kernels::mlp::teams::teams;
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
    /// Between layers: relu, gelu, gelu-tanh, silu, tanh, sigmoid or none [default: as config.json says, or else relu]
    #[arg(long, value_name = "NAME", requires = "weights")]
    activation: Option<Activation>,
    /// After the last layer: any of those, or softmax [default: as config.json says, or else none]
    #[arg(long, value_name = "NAME", requires = "weights")]
    final_activation: Option<FinalActivation>,
    /// f32, bf16 or f16 [default: the weights' own, and f32 for f64]
    #[arg(long, requires = "weights")]
    dtype: Option<Dtype>,
    /// Whether a CSV file's first full row is a header, or how many rows are [default: yes, if it holds names]
    #[arg(long, value_name = "yes|no|ROWS", value_parser = header_rows, requires = "weights")]
    header: Option<usize>,
    /// Take a CSV file's empty rows for gaps, even where they could be samples with no values
    #[arg(long, requires = "weights")]
    skip_empty_rows: bool,
    /// A CSV file's decimal mark [default: as its numbers show]
    #[arg(long, value_name = "point|comma", requires = "weights")]
    decimal: Option<Decimal>,
    /// Report the driver, GPUs, kernels and toolchain, and what to do about each lack
    #[arg(long, conflicts_with = "weights")]
    doctor: bool,
    #[command(flatten)]
    target: Target,
}

fn header_rows(text: &str) -> Result<usize, &'static str> {
    let word = || {
        BoolishValueParser::new().parse_ref(&clap::Command::default(), None, text.as_ref()).map(usize::from)
    };
    text.parse().or_else(|_| word()).map_err(|_| "it must be yes, no or a number of rows")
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
        _ => gpu_examples::resident::run(options.target).await,
    })
}

async fn run(options: &Options, weights: &Path, input: &Path) -> Result<()> {
    let load = LoadOptions::new().layers(&options.layers).layout(options.layout).progress(true);
    let load = options.activation.into_iter().fold(load, LoadOptions::activation);
    let model = Model::load_with(
        weights,
        &options.final_activation.into_iter().fold(load, LoadOptions::final_activation),
    )?;
    options.target.check_outputs(options.output.as_deref(), &[model.files(), &[input.into()]].concat())?;
    let reader = open_input(options, input, &model)?;
    let create = |path| Writer::create(path, reader.leading_dimensions(), model.outputs());
    let mut writer = options.output.as_ref().map(create).transpose()?;

    let dtype = options.dtype.unwrap_or(model.dtype());
    let infer = async |device| {
        eprintln!("Model: {}", describe(&model));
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
            model.layers().len(),
            model.outputs()
        );
        Ok(())
    };
    options.target.clone().with_status_on_stderr().run(teams::<f32, 64, 1>(), infer).await
}

/// Such as `64 inputs -> fc1 (256) -> relu -> fc2 (10)`.
fn describe(model: &Model) -> String {
    let mut steps = vec![format!("{} inputs", model.inputs())];
    for (number, layer) in (1..).zip(model.layers()) {
        steps.push(format!("{} ({})", layer.name, layer.weight.rows()));
        if layer.activation != Activation::None || number < model.layers().len() {
            steps.push(layer.activation.to_string());
        }
    }
    steps.extend(model.has_softmax().then(|| "softmax".into()));
    steps.join(" -> ")
}

/// An input that fits another side of some layer suggests weights, or layers, that are the wrong way round.
fn open_input(options: &Options, path: &Path, model: &Model) -> Result<Reader> {
    let mut csv = CsvOptions::new();
    csv.header = options.header.map(|rows| rows > 0);
    csv.subheaders = options.header.map_or(0, |rows| rows.saturating_sub(1));
    (csv.decimal, csv.skips_empty_rows) = (options.decimal, options.skip_empty_rows);
    let fits = |columns| Reader::open(path, columns, csv).and_then(|mut reader| reader.read(1));
    let check = if path.is_file() { fits(model.inputs()).map(drop) } else { Ok(()) };
    let error = match check.and_then(|()| Reader::open(path, model.inputs(), csv)) {
        Ok(reader) => return Ok(reader),
        Err(error) => error,
    };
    let widths: BTreeSet<_> = model.layers().iter().map(|layer| layer.weight.rows()).collect();
    if !(path.is_file() && widths.into_iter().any(|width| matches!(fits(width), Ok(Some(_))))) {
        return Err(error.into());
    }
    let other = if options.layout == WeightLayout::OutIn { "in-out" } else { "out-in" };
    let first = &model.layers()[0].name;
    bail!(
        "{error}. It fits another side of the layers: if `{first}` is not the first, give their order with --layers, or \
         else try --layout {other}"
    )
}
