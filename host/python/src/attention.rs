//! Attention of each kind. A function takes a library, the values of its parameters, and its result.

use gpu_executor::{bf16, f16};
use gpu_host::{Buffer, TensorView};
use gpu_models::Half;
use gpu_models::ops::{self, Attention, Pages, Starts};
use gpu_python::{Array, Call, Library, Typed};
use pyo3::prelude::*;

use crate::arguments::{Value, all_of, by_type, expect_shape, run, wrong_shape};

pub fn add(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(attention, module)?)?;
    module.add_function(wrap_pyfunction!(sliding_attention, module)?)?;
    module.add_function(wrap_pyfunction!(packed_attention, module)?)?;
    module.add_function(wrap_pyfunction!(paged_attention, module)?)
}

fn options(is_causal: bool, scale: Option<f32>, window: Option<usize>) -> Attention {
    window
        .into_iter()
        .fold(scale.into_iter().fold(Attention::new().causal(is_causal), Attention::scale), Attention::window)
}

/// Q, K, V and the output.
fn arrays<'py>(library: &Library<'py>, [q, k, v, out]: [&Value<'py>; 4]) -> PyResult<[Array<'py>; 4]> {
    let (q, k, v, out) =
        (library.reads("q", q)?, library.reads("k", k)?, library.reads("v", v)?, library.writes("out", out)?);
    expect_shape(&v, &all_of(&k), &k)?;
    expect_shape(&out, &all_of(&q), &q)?;
    Ok([q, k, v, out])
}

/// Of Q, K and V, with as many axes as they have.
fn views<'a, T: Half + Typed>(
    call: &Call,
    [q, k, v]: [&Array; 3],
    buffers: &'a mut [Option<Buffer<T>>; 3],
) -> PyResult<[TensorView<&'a Buffer<T>>; 3]> {
    let [under_q, under_k, under_v] = buffers.each_mut();
    let read = |array: &Array, under| {
        call.tensor::<T, _>(array, array.shape.len(), |buffer| &*Option::insert(under, buffer))
    };
    Ok([read(q, under_q)?, read(k, under_k)?, read(v, under_v)?])
}

/// PyTorch's are signed. One below zero is then far too high, which the kernel refuses.
fn indices<'py>(library: &Library<'py>, name: &'py str, value: &Value<'py>) -> PyResult<Array<'py>> {
    let mut array = library.reads(name, value)?;
    if array.dtype != u32::DTYPE {
        array.expect::<i32>()?;
        array.dtype = u32::DTYPE;
    }
    Ok(array)
}

#[pyfunction]
fn attention<'py>(
    py: Python,
    library: Library<'py>,
    values: (Value<'py>, Value<'py>, Value<'py>, bool, Option<f32>),
    out: (Value<'py>,),
) -> PyResult<()> {
    sliding_attention(py, library, (values.0, values.1, values.2, values.3, values.4, None), out)
}

#[pyfunction]
fn sliding_attention<'py>(
    py: Python,
    library: Library<'py>,
    values: (Value<'py>, Value<'py>, Value<'py>, bool, Option<f32>, Option<usize>),
    out: (Value<'py>,),
) -> PyResult<()> {
    let [q, k, v, out] = arrays(&library, [&values.0, &values.1, &values.2, &out.0])?;
    let [batch, _, _, size] = q.shape[..] else {
        return wrong_shape(&q, "batch x heads x length x head size");
    };
    expect_shape(&k, &[Some(batch), None, None, Some(size)], &q)?;
    let call = Call::new(&library, &[&q, &k, &v, &out])?;
    by_type!(q: bf16 f16 => {
        let (mut buffers, mut under_out) = ([const { None }; 3], None);
        let (inputs, under_out) = (views::<T>(&call, [&q, &k, &v], &mut buffers)?, &mut under_out);
        let out = call.tensor::<T, _>(&out, 4, |buffer| under_out.insert(buffer))?;
        run(py, &call, ops::attention(&call.device, inputs, out, options(values.3, values.4, values.5)))
    })
}

/// Q, K, V, two arrays of indices, whether it is causal, the scale, and the window.
type Served<'py> =
    (Value<'py>, Value<'py>, Value<'py>, Value<'py>, Value<'py>, bool, Option<f32>, Option<usize>);

#[pyfunction]
fn packed_attention<'py>(
    py: Python,
    library: Library<'py>,
    values: Served<'py>,
    out: (Value<'py>,),
) -> PyResult<()> {
    let [q, k, v, out] = arrays(&library, [&values.0, &values.1, &values.2, &out.0])?;
    let (queries, keys) =
        (indices(&library, "starts", &values.3)?, indices(&library, "key_starts", &values.4)?);
    let [_, _, size] = q.shape[..] else {
        return wrong_shape(&q, "tokens x heads x head size");
    };
    expect_shape(&k, &[None, None, Some(size)], &q)?;
    let call = Call::new(&library, &[&q, &k, &v, &queries, &keys, &out])?;
    let starts = Starts { queries: &call.row(&queries)?, keys: &call.row(&keys)? };
    by_type!(q: bf16 f16 => {
        let (mut buffers, mut under_out) = ([const { None }; 3], None);
        let (inputs, under_out) = (views::<T>(&call, [&q, &k, &v], &mut buffers)?, &mut under_out);
        let out = call.tensor::<T, _>(&out, 3, |buffer| under_out.insert(buffer))?;
        run(py, &call, ops::packed_attention(&call.device, inputs, starts, out, options(values.5, values.6, values.7)))
    })
}

#[pyfunction]
fn paged_attention<'py>(
    py: Python,
    library: Library<'py>,
    values: Served<'py>,
    out: (Value<'py>,),
) -> PyResult<()> {
    let [q, k, v, out] = arrays(&library, [&values.0, &values.1, &values.2, &out.0])?;
    let (table, lengths) = (indices(&library, "table", &values.3)?, indices(&library, "lengths", &values.4)?);
    let [sequences, _, size] = q.shape[..] else {
        return wrong_shape(&q, "sequences x heads x head size");
    };
    expect_shape(&k, &[None, None, None, Some(size)], &q)?;
    expect_shape(&table, &[Some(sequences), None], &q)?;
    expect_shape(&lengths, &[Some(sequences)], &q)?;
    let call = Call::new(&library, &[&q, &k, &v, &table, &lengths, &out])?;
    let (table, lengths) = (call.matrix(&table)?, call.row(&lengths)?);
    by_type!(q: bf16 f16 => {
        let (mut buffers, mut out) = ([const { None }; 3], call.matrix::<T>(&out)?);
        let (inputs, pages) = (views::<T>(&call, [&q, &k, &v], &mut buffers)?, Pages { table: (&table).into(), lengths: &lengths });
        run(py, &call, ops::paged_attention(&call.device, inputs, pages, &mut out, options(values.5, values.6, values.7)))
    })
}
