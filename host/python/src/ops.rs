//! The shipped operations. Each takes a library, the values of its parameters, and its result.

use gpu_executor::{bf16, f16};
use gpu_host::DeviceOp;
use gpu_models::ops::{self, Attention, Gemm};
use gpu_models::{ExpertWeights, Experts, Routing};
use gpu_python::{Array, Call, Library, Typed};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::error::{parse, raise};

type Value<'py> = Bound<'py, PyAny>;

pub fn add(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(gemm, module)?)?;
    module.add_function(wrap_pyfunction!(matvec, module)?)?;
    module.add_function(wrap_pyfunction!(bias_activation, module)?)?;
    module.add_function(wrap_pyfunction!(attention, module)?)?;
    module.add_function(wrap_pyfunction!(experts, module)?)
}

/// Runs a block with `T` as the type that an array holds.
macro_rules! by_type {
    ($array:ident: $($type:ident)* => $body:block) => {
        match $array.dtype {
            $(dtype if dtype == $type::DTYPE => {
                type T = $type;
                $body
            })*
            other => {
                let taken = [$($type::DTYPE.to_string()),*].join(" or ");
                Err(PyTypeError::new_err(format!("`{}` is {other}, and must be {taken}", $array.name)))
            }
        }
    };
}

fn wrong_shape<T>(array: &Array, expected: impl std::fmt::Display) -> PyResult<T> {
    Err(PyValueError::new_err(format!(
        "`{}` has the shape {:?}, and must have {expected}",
        array.name, array.shape
    )))
}

/// `None` stands for any length.
fn expect_shape(array: &Array, lengths: &[Option<usize>], because: &Array) -> PyResult<()> {
    let fits =
        |(length, expected): (&usize, &Option<usize>)| expected.is_none_or(|expected| expected == *length);
    if array.shape.len() == lengths.len() && array.shape.iter().zip(lengths).all(fits) {
        return Ok(());
    }
    let lengths =
        Vec::from_iter(lengths.iter().map(|length| length.map_or("_".into(), |length| length.to_string())));
    wrong_shape(array, format!("[{}], since `{}` has {:?}", lengths.join(", "), because.name, because.shape))
}

/// Its last length, and those before.
fn split(array: &Array) -> PyResult<(usize, Vec<Option<usize>>)> {
    match array.shape.split_last() {
        Some((&last, leading)) => Ok((last, leading.iter().copied().map(Some).collect())),
        None => wrong_shape(array, "an axis"),
    }
}

fn all_of(array: &Array) -> Vec<Option<usize>> {
    array.shape.iter().copied().map(Some).collect()
}

fn run(py: Python, call: &Call, planned: gpu_models::Result<DeviceOp<()>>) -> PyResult<()> {
    call.run(py, planned.map_err(raise)?)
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

#[pyfunction]
fn attention<'py>(
    py: Python,
    library: Library<'py>,
    values: (Value<'py>, Value<'py>, Value<'py>, bool, Option<f32>),
    out: (Value<'py>,),
) -> PyResult<()> {
    let (q, k, v) =
        (library.reads("q", &values.0)?, library.reads("k", &values.1)?, library.reads("v", &values.2)?);
    let out = library.writes("out", &out.0)?;
    let [batch, _, _, size] = q.shape[..] else {
        return wrong_shape(&q, "batch x heads x length x head size");
    };
    expect_shape(&k, &[Some(batch), None, None, Some(size)], &q)?;
    expect_shape(&v, &all_of(&k), &k)?;
    expect_shape(&out, &all_of(&q), &q)?;
    let options = values.4.into_iter().fold(Attention::new().causal(values.3), Attention::scale);
    let call = Call::new(&library, &[&q, &k, &v, &out])?;
    by_type!(q: bf16 f16 => {
        let mut buffers = [const { None }; 4];
        let [under_q, under_k, under_v, under_out] = buffers.each_mut();
        let read = |array, under| call.tensor::<T, _>(array, 4, |buffer| &*Option::insert(under, buffer));
        let inputs = [read(&q, under_q)?, read(&k, under_k)?, read(&v, under_v)?];
        let out = call.tensor::<T, _>(&out, 4, |buffer| under_out.insert(buffer))?;
        run(py, &call, ops::attention(&call.device, inputs, out, options))
    })
}

#[pyfunction]
fn experts<'py>(
    py: Python,
    library: Library<'py>,
    values: (Value<'py>, Value<'py>, Value<'py>, Value<'py>, u32, String, bool),
    out: (Value<'py>,),
) -> PyResult<()> {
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
    let call = Call::new(&library, &[&x, &router, &up, &down, &out])?;
    by_type!(x: bf16 f16 => {
        let (x, mut out) = (call.matrix::<T>(&x)?, call.matrix::<T>(&out)?);
        let weights = ExpertWeights::new(call.matrix(&router)?, call.matrix(&up)?, call.matrix(&down)?);
        let layer = Experts::new(&call.device, weights, activation, routing).map_err(raise)?;
        run(py, &call, layer.forward(&x, &mut out))
    })
}
