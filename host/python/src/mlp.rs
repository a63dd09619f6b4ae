//! The resident MLP.

use std::path::PathBuf;

use gpu_models::{Array, LoadOptions, Model};
use gpu_python::{Home, Library, Place, Settings, open_own, wait};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::{load, parse, raise};

#[pyclass(frozen)]
pub struct Mlp {
    mlp: gpu_models::Mlp,
    home: Home,
    #[pyo3(get)]
    inputs: usize,
    #[pyo3(get)]
    outputs: usize,
}

/// The layers to take, their layout, and what follows each but the last, and the last.
#[derive(FromPyObject)]
struct Options(Vec<String>, Option<String>, Option<String>, Option<String>);

#[pymethods]
impl Mlp {
    #[new]
    fn new(
        py: Python,
        path: PathBuf,
        options: Options,
        dtype: Option<&str>,
        device: Option<&str>,
        settings: Settings,
    ) -> PyResult<Self> {
        let Options(layers, layout, activation, last) = options;
        let mut options = LoadOptions::new().layers(layers);
        if let Some(layout) = layout {
            options = options.layout(parse("layout", &layout)?);
        }
        if let Some(activation) = activation {
            options = options.activation(parse("activation", &activation)?);
        }
        if let Some(last) = last {
            options =
                options.final_activation(parse::<gpu_models::FinalActivation>("final_activation", &last)?);
        }
        let (dtype, serving) = (dtype.map(|dtype| parse("dtype", dtype)).transpose()?, settings.serving()?);
        let device = open_own(py, Place::named(py, device)?)?;
        let model = load(py, move || Model::load_with(path, &options))?;
        let mlp =
            wait(py, gpu_models::Mlp::start_with(&device, &model, dtype.unwrap_or(model.dtype()), serving))?;
        Ok(Self {
            mlp: mlp.map_err(raise)?,
            home: Home::new(device),
            inputs: model.inputs(),
            outputs: model.outputs(),
        })
    }

    #[getter]
    fn device(&self) -> String {
        self.home.device.to_string()
    }

    fn infer<'py>(
        &self,
        py: Python,
        library: Library<'py>,
        x: Bound<'py, PyAny>,
        out: Bound<'py, PyAny>,
    ) -> PyResult<()> {
        let x = library.reads("x", &x)?;
        let Some((_, leading)) = x.shape.split_last().filter(|(columns, _)| **columns == self.inputs) else {
            let (shape, inputs) = (&x.shape, self.inputs);
            return Err(PyValueError::new_err(format!(
                "`x` has the shape {shape:?}, and its last axis must have {inputs}"
            )));
        };
        let input = Array::new(leading.iter().product(), self.inputs, x.values()?).map_err(raise)?;
        self.home.visit(py)?;
        let output = wait(py, self.mlp.infer(&input))?.map_err(raise)?;
        library.writes("out", &out)?.fill(bytemuck::cast_slice(output.values()))
    }
}
