//! What Python passes for each type that a kernel takes.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::LazyLock;

use gpu_executor::abi::{Borrowed, CutOutput, Leaf, Pointer};
use gpu_executor::strip::Relay;
use gpu_executor::thread::{Index1D, Index2D};
use gpu_executor::{
    Atomics, Counters, DisjointSlice, Element, Exchange, F8E4M3, F8E5M2, Matrix, Output, Plain, Slice,
    Tensor, TensorOutput, Totals, bf16, f16,
};
use gpu_host::{AnyArgument, Argument, Buffer, Device, DeviceOp, TensorView};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::array::Array;
use crate::call::Call;
use crate::dtype::{Dtype, Typed};

pub type Any = AnyArgument<'static>;

#[derive(Clone, Copy)]
pub enum Kind {
    Number {
        /// Python's name of its type.
        class: &'static str,
        convert: fn(&Bound<PyAny>) -> PyResult<Any>,
        /// Takes it from the start of an answer's bytes.
        read: for<'py> fn(Python<'py>, &mut &[u8]) -> PyResult<Bound<'py, PyAny>>,
    },
    Choice(&'static [&'static str]),
    Array(ArrayKind),
    /// Memory for one launch, of which the caller gives the rows and columns.
    Scratch(fn(&Device, (usize, usize)) -> DeviceOp<'static, Any>),
    Unknown,
}

#[derive(Clone, Copy)]
pub struct ArrayKind {
    pub dtype: Dtype,
    pub usage: Usage,
    /// It is given the number of axes that are declared.
    pub convert: fn(&Call, &Array, Option<usize>) -> PyResult<Any>,
    /// For a request, which carries a copy of it.
    pub carry: Option<fn(&Array) -> PyResult<Any>>,
    /// For a plain kernel: whether a thread for each of its elements is numbered along one axis, or two.
    pub thread_axes: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    Reads,
    Writes,
    /// It adds to what is there.
    Updates,
}

impl Kind {
    pub fn of(leaf: &Leaf) -> Self {
        match leaf.choices {
            [] => KINDS.get(&leaf.wire).copied().unwrap_or(Self::Unknown),
            choices => Self::Choice(choices),
        }
    }
}

type Table = HashMap<TypeId, Kind>;

static KINDS: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::new();
    macro_rules! each {
        ($($type:ident)* => $body:block) => {$({
            type T = $type;
            $body
        })*};
    }
    let mut add = |(wire, kind)| _ = table.insert(wire, kind);
    // Python knows a `T` as a `$seen`.
    macro_rules! number {
        ($class:literal, $seen:ty, $narrow:expr) => {{
            let kind = Kind::Number {
                class: $class,
                convert: |value| Ok(Any::new::<T>($narrow(value.extract::<$seen>()?))),
                read: |py, bytes| <$seen>::from(take::<T>(bytes)).into_bound_py_any(py),
            };
            add((TypeId::of::<T>(), kind))
        }};
    }
    each!(u8 i8 u16 i16 u32 i32 u64 i64 usize isize => { number!("int", T, T::from) });
    each!(bool => { number!("bool", T, T::from) });
    each!(f32 f64 => { number!("float", f64, |value| value as T) });
    each!(f16 bf16 F8E4M3 F8E5M2 => { number!("float", f64, T::from_f64) });
    each!(u8 i8 u16 i16 u32 i32 u64 i64 F8E4M3 F8E5M2 f16 bf16 f32 f64 => {
        add(slice::<Slice<T>, T>(Usage::Reads, None, Some(|array| Ok(Any::new::<Slice<T>>(array.values::<T>()?)))));
        add(slice::<Borrowed<T>, T>(Usage::Reads, None, None));
        add(slice::<Pointer<T>, T>(Usage::Writes, None, None));
        add(slice::<DisjointSlice<T, Index1D>, T>(Usage::Writes, Some(1), None));
        add(slice::<DisjointSlice<T, Index2D>, T>(Usage::Writes, Some(2), None));
        add(matrix::<Output<T>, T>(Usage::Writes, None));
        add(matrix::<CutOutput<T>, T>(Usage::Writes, None));
    });
    each!(u8 i8 u16 i16 u32 i32 F8E4M3 F8E5M2 f16 bf16 f32 => {
        add(matrix::<Matrix<T>, T>(Usage::Reads, Some(carry_rows::<T>)));
        add(tensor::<Tensor<T>, T>(Usage::Reads));
        add(tensor::<TensorOutput<T>, T>(Usage::Writes));
        add((TypeId::of::<Exchange<T>>(), Kind::Scratch(|device, shape| device.exchange::<T>(shape).map(Any::new::<Exchange<T>>))));
    });
    each!(u32 i32 u64 f32 => { add(slice::<Atomics<T>, T>(Usage::Updates, None, None)) });
    each!(f16 bf16 f32 => {
        add(matrix::<Totals<T>, T>(Usage::Updates, None));
        add((TypeId::of::<Relay<T>>(), Kind::Scratch(|device, shape| device.relay::<T>(shape).map(Any::new::<Relay<T>>))));
    });
    let counters = |device: &Device, (rows, columns): (usize, usize)| {
        device.counters(rows.saturating_mul(columns)).map(Any::new::<Counters>)
    };
    add((TypeId::of::<Counters>(), Kind::Scratch(counters)));
    table
});

/// For numbers alone.
fn take<T: Plain>(bytes: &mut &[u8]) -> T {
    let own = bytes.split_off(..T::WORDS as usize * 4).expect("an answer has the words of its parts");
    // SAFETY: any words make a number.
    unsafe { gpu_executor::abi::plain(&Vec::from_iter(own.chunks(4).map(bytemuck::pod_read_unaligned))) }
}

type Carry = Option<fn(&Array) -> PyResult<Any>>;

fn slice<Wire: 'static, T: Typed>(usage: Usage, thread_axes: Option<u32>, carry: Carry) -> (TypeId, Kind)
where
    Buffer<T>: Argument<Wire>,
{
    let convert = |call: &Call, array: &Array, _| call.slice::<T>(array).map(Any::new::<Wire>);
    (TypeId::of::<Wire>(), Kind::Array(ArrayKind { dtype: T::DTYPE, usage, convert, carry, thread_axes }))
}

fn matrix<Wire: 'static, T: Typed>(usage: Usage, carry: Carry) -> (TypeId, Kind)
where
    Buffer<T>: Argument<Wire>,
{
    let convert = |call: &Call, array: &Array, axes| {
        if axes == Some(1) { call.row::<T>(array) } else { call.matrix::<T>(array) }.map(Any::new::<Wire>)
    };
    (
        TypeId::of::<Wire>(),
        Kind::Array(ArrayKind { dtype: T::DTYPE, usage, convert, carry, thread_axes: None }),
    )
}

fn tensor<Wire: 'static, T: Typed + Element>(usage: Usage) -> (TypeId, Kind)
where
    TensorView<Box<Buffer<T>>>: Argument<Wire>,
{
    let convert = |call: &Call, array: &Array, axes: Option<usize>| {
        call.tensor::<T, _>(array, axes.unwrap_or(4), Box::new).map(Any::new::<Wire>)
    };
    (
        TypeId::of::<Wire>(),
        Kind::Array(ArrayKind { dtype: T::DTYPE, usage, convert, carry: None, thread_axes: None }),
    )
}

fn carry_rows<T: Typed + Element>(array: &Array) -> PyResult<Any> {
    let (columns, rows) = array.shape.split_last().unwrap_or((&1, &[]));
    Ok(Any::rows((rows.iter().product(), *columns), array.values::<T>()?))
}
