//! The shipped operations. Each takes a library, the values of its parameters, and its result.

use gpu_executor::{F8E4M3, bf16, f16};
use gpu_models::ops::{self, Gemm, Scaled};
use gpu_models::{ExpertWeights, Experts, Routing};
use gpu_python::{Call, Library};
use pyo3::prelude::*;

use crate::arguments::{Value, all_of, by_type, expect_shape, run, split};
use crate::error::{parse, raise};

pub fn add(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(gemm, module)?)?;
    module.add_function(wrap_pyfunction!(matvec, module)?)?;
    module.add_function(wrap_pyfunction!(bias_activation, module)?)?;
    module.add_function(wrap_pyfunction!(scaled_gemm, module)?)?;
    module.add_function(wrap_pyfunction!(gated_experts, module)?)?;
    module.add_function(wrap_pyfunction!(experts, module)?)
}

#[pyfunction]
fn gemm<'py>(
    py: Python,
    library: Library<'py>,
    values: (Value<'py>, Value<'py>, f32, f32),
    out: (Value<'py>,),
) -> PyResult<()> {
    let (mut a, mut b, out) =
        (library.reads("a", &values.0)?, library.reads("b", &values.1)?, library.writes("out", &out.0)?);
    let (depth, leading) = split(&a)?;
    expect_shape(&b, &[Some(depth), None], &a)?;
    expect_shape(&out, &[leading, vec![Some(b.shape[1])]].concat(), &a)?;
    let options = Gemm::new().scale(values.2, values.3).transpose(a.untranspose(), b.untranspose());
    let call = Call::new(&library, &[&a, &b, &out])?;
    by_type!(a: bf16 f16 f32 => {
        let (a, b, mut out) = (call.matrix::<T>(&a)?, call.matrix::<T>(&b)?, call.matrix::<T>(&out)?);
        run(py, &call, ops::gemm(&call.device, &a, &b, &mut out, options))
    })
}

/// The last value is the result's type, which `out` has already.
#[pyfunction]
fn scaled_gemm<'py>(
    py: Python,
    library: Library<'py>,
    values: (Value<'py>, Value<'py>, Value<'py>, Value<'py>, String),
    out: (Value<'py>,),
) -> PyResult<()> {
    let (a, b, out) =
        (library.reads("a", &values.0)?, library.reads("weight", &values.1)?, library.writes("out", &out.0)?);
    let (mut of_a, mut of_b) =
        (library.reads("a_scales", &values.2)?, library.reads("weight_scales", &values.3)?);
    let (depth, leading) = split(&a)?;
    expect_shape(&b, &[None, Some(depth)], &a)?;
    expect_shape(&out, &[leading, vec![Some(b.shape[0])]].concat(), &a)?;
    for scales in [&mut of_a, &mut of_b] {
        while scales.shape.len() < 2 {
            scales.unsqueeze();
        }
    }
    let call = Call::new(&library, &[&a, &b, &of_a, &of_b, &out])?;
    let (a, b, of_a, of_b) =
        (call.matrix::<F8E4M3>(&a)?, call.matrix(&b)?, call.matrix(&of_a)?, call.matrix(&of_b)?);
    by_type!(out: bf16 f16 f32 => {
        let mut out = call.matrix::<T>(&out)?;
        run(py, &call, ops::scaled_gemm(&call.device, Scaled::new(&a, &of_a), Scaled::new(&b, &of_b), &mut out))
    })
}

#[pyfunction]
fn matvec<'py>(
    py: Python,
    library: Library<'py>,
    values: (Value<'py>, Value<'py>),
    out: (Value<'py>,),
) -> PyResult<()> {
    let (a, x, mut out) =
        (library.reads("a", &values.0)?, library.reads("x", &values.1)?, library.writes("out", &out.0)?);
    let (depth, leading) = split(&a)?;
    expect_shape(&x, &[Some(depth)], &a)?;
    expect_shape(&out, &leading, &a)?;
    out.unsqueeze();
    let call = Call::new(&library, &[&a, &x, &out])?;
    by_type!(a: bf16 f16 f32 => {
        let (a, x, mut out) = (call.matrix::<T>(&a)?, call.row::<T>(&x)?, call.matrix::<T>(&out)?);
        run(py, &call, ops::matvec(&call.device, &a, &x, &mut out))
    })
}

#[pyfunction]
fn bias_activation<'py>(
    py: Python,
    library: Library<'py>,
    values: (Value<'py>, Option<Value<'py>>, String),
    out: (Value<'py>,),
) -> PyResult<()> {
    let (x, out, activation) =
        (library.reads("x", &values.0)?, library.writes("out", &out.0)?, parse("activation", &values.2)?);
    let (bias, columns) = (values.1.map(|bias| library.reads("bias", &bias)).transpose()?, split(&x)?.0);
    bias.iter().try_for_each(|bias| expect_shape(bias, &[Some(columns)], &x))?;
    expect_shape(&out, &all_of(&x), &x)?;
    let call = Call::new(&library, &Vec::from_iter([&x].into_iter().chain(&bias).chain([&out])))?;
    let bias = bias.map_or_else(|| call.empty::<f32>(), |bias| call.row(&bias))?;
    by_type!(x: bf16 f16 f32 => {
        let (x, mut out) = (call.matrix::<T>(&x)?, call.matrix::<T>(&out)?);
        run(py, &call, ops::bias_activation(&call.device, &x, &bias, activation, &mut out))
    })
}

/// The tokens, the router, `up`, `down`, `top`, the activation, and whether it normalizes.
type Mixture<'py> = (Value<'py>, Value<'py>, Value<'py>, Value<'py>, u32, String, bool);

#[pyfunction]
fn experts<'py>(py: Python, library: Library<'py>, values: Mixture<'py>, out: (Value<'py>,)) -> PyResult<()> {
    mix(py, library, (values, None), out)
}

#[pyfunction]
fn gated_experts<'py>(
    py: Python,
    library: Library<'py>,
    values: (Value<'py>, Value<'py>, Value<'py>, Value<'py>, Value<'py>, u32, String, bool),
    out: (Value<'py>,),
) -> PyResult<()> {
    let (x, router, gate, up, down, top, activation, normalizes) = values;
    mix(py, library, ((x, router, up, down, top, activation, normalizes), Some(gate)), out)
}

fn mix<'py>(
    py: Python,
    library: Library<'py>,
    (values, gate): (Mixture<'py>, Option<Value<'py>>),
    out: (Value<'py>,),
) -> PyResult<()> {
    let gate = gate.map(|gate| library.reads("gate", &gate)).transpose()?;
    let (x, router) = (library.reads("x", &values.0)?, library.reads("router", &values.1)?);
    let (up, down, out) =
        (library.reads("up", &values.2)?, library.reads("down", &values.3)?, library.writes("out", &out.0)?);
    let width = Some(split(&x)?.0);
    expect_shape(&router, &[None, width], &x)?;
    expect_shape(&up, &[Some(router.shape[0]), None, width], &router)?;
    expect_shape(&down, &[Some(router.shape[0]), width, Some(up.shape[1])], &up)?;
    expect_shape(&out, &all_of(&x), &x)?;
    let (activation, routing) =
        (parse("activation", &values.5)?, Routing::top(values.4).normalizes(values.6));
    gate.iter().try_for_each(|gate| expect_shape(gate, &all_of(&up), &up))?;
    let call =
        Call::new(&library, &Vec::from_iter([&x, &router, &up, &down, &out].into_iter().chain(&gate)))?;
    by_type!(x: bf16 f16 => {
        let (x, mut out) = (call.matrix::<T>(&x)?, call.matrix::<T>(&out)?);
        let mut weights = ExpertWeights::new(call.matrix(&router)?, call.matrix(&up)?, call.matrix(&down)?);
        weights.gate = gate.map(|gate| call.matrix(&gate)).transpose()?;
        let layer = Experts::new(&call.device, weights, activation, routing).map_err(raise)?;
        run(py, &call, layer.forward(&x, &mut out))
    })
}
