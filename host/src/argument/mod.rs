//! What the host passes for each type that a kernel takes.

mod backlog;
mod counters;
mod dynamic;
mod exchange;
mod list;
mod maps;
mod output;
mod partition;
mod payload;
mod relay;
pub(crate) mod shapes;
mod slice;
mod tensor;
mod window;

pub use backlog::BacklogBuffer;
pub use counters::CountersBuffer;
pub use dynamic::{AnyArgument, Dynamic, Signature};
pub use exchange::ExchangeBuffer;
pub use list::ListBuffer;
pub use partition::Partition;
pub use payload::Rows;
pub use relay::RelayBuffer;
pub use tensor::TensorView;
pub use window::Window;

use std::ops::Range;
use std::sync::Arc;

use gpu_executor::abi::{Image, Parameter};
use gpu_executor::raw::Words;
use gpu_executor::{Fields, Message, Plain};

use crate::error::invalid;
use crate::op::Foreign;
use crate::runtime::{Access, Allocation, Runtime};
use crate::{Buffer, Result};

/// A host value that a kernel receives as a `Wire`.
///
/// | The kernel takes | The host passes |
/// |---|---|
/// | A `Plain` value | That value |
/// | `Matrix<T>`, `StripMatrix<T>` | A [`Buffer`](crate::Buffer) that is owned, borrowed or in an `Arc`, or a [`Window`](crate::Window) |
/// | `Output<T>`, `Totals<T>` | A buffer that is owned or borrowed mutably, or a mutable window |
/// | `Tensor<T>`, `TensorOutput<T>` | A [`TensorView`](crate::TensorView), which for an output is mutable |
/// | `Slice<T>`, `&[T]`, `*const T` | A buffer that is owned, borrowed or in an `Arc` |
/// | `Slice<T>`, `Atomics<T>` | Also an `Option` of a borrowed buffer, where `None` has no elements |
/// | `DisjointSlice<T>`, `Atomics<T>`, `Counters`, `*mut T` | A buffer that is owned or borrowed mutably |
/// | `DisjointTiles<T>` | A [`Partition`](crate::Partition) |
/// | `Slice<T>`, in a request | Also `&[T]` or `Vec<T>`, as a payload |
/// | `Matrix<T>`, in a request | Also [`Rows`](crate::Rows), as a payload |
/// | `Backlog<J>` | `BacklogBuffer<J>` |
/// | `Exchange<T>` | An `ExchangeBuffer<T>` that is owned or borrowed mutably |
/// | `Counters` | Also a `CountersBuffer` that is owned or borrowed mutably |
/// | `Relay<T>` | A `RelayBuffer<T>` that is owned or borrowed mutably |
/// | `List<T>` | `&ListBuffer<T>` or `ListBuffer<T>` |
/// | A tuple, or a struct that derives `Message` | A tuple of the above |
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be passed where a kernel takes `{Wire}`")]
pub trait Argument<Wire>: Encode<Wire> {}

impl<Wire, T: Encode<Wire>> Argument<Wire> for T {}

/// Cannot be named outside this crate, so only the kinds of argument above exist. Each puts exactly the
/// words of a `Wire`, and notes every allocation that they name.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be passed where a kernel takes `{Wire}`")]
pub trait Encode<Wire> {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()>;
}

pub struct Encoder<'a> {
    pub(crate) runtime: &'a Arc<Runtime>,
    pub(crate) purpose: Purpose<'a>,
    /// Set for a launch on another library's stream.
    pub(crate) foreign: Option<&'a Foreign>,
    /// The matrices that still lack a tensor map, whose boxes depend on the instance.
    unmapped: Vec<Unmapped>,
    pub(crate) words: Vec<u32>,
    pub(crate) accesses: Vec<Access>,
    /// Whether blocks can wait for each other through these arguments.
    pub(crate) couples_blocks: bool,
    /// What must be filled each time before the kernel starts, and with which byte. Each is among the accesses.
    pub(crate) resets: Vec<(Arc<Allocation>, u8)>,
    /// The same for what a resident kernel leaves as it found it, unless it fails.
    pub(crate) first_resets: Vec<(Arc<Allocation>, u8)>,
    /// How many tiles the largest partition has.
    pub(crate) tiles: Option<u32>,
    /// The first word and the shape of each output whose cut is still to be looked up.
    uncut: Vec<(usize, (usize, usize))>,
    /// A hash of the shapes, strides and alignments of the buffers.
    pub(crate) layouts: u64,
}

/// What the words are for.
pub(crate) enum Purpose<'a> {
    Launch,
    /// A launch that is replayed.
    Graph,
    Request(Payloads<'a>),
    /// A resident kernel's arguments.
    Resident,
    /// A list, which every launch that is given it reads again, or another library's work.
    Kept,
}

/// The host slices of one request.
pub(crate) struct Payloads<'a> {
    /// Gives a chunk, and an offset in it with room for so many bytes.
    pub room: &'a (dyn Fn(usize) -> Result<(Arc<Allocation>, usize)> + Sync),
    /// How many more bytes it may have.
    pub left: usize,
    /// Where each lies. That is kept until the request has been sent.
    pub written: Vec<(Arc<Allocation>, Range<usize>)>,
    /// Whether the same words may be sent again, after a pause.
    pub is_replayed: bool,
}

impl<'a> Encoder<'a> {
    pub(crate) fn new(runtime: &'a Arc<Runtime>, purpose: Purpose<'a>) -> Self {
        let (words, accesses, resets) = (Vec::with_capacity(32), Vec::new(), Vec::new());
        Self {
            runtime,
            purpose,
            foreign: None,
            unmapped: Vec::new(),
            words,
            accesses,
            couples_blocks: false,
            resets,
            first_resets: Vec::new(),
            tiles: None,
            uncut: Vec::new(),
            layouts: 0,
        }
    }

    pub(crate) fn put(&mut self, message: impl Message) {
        message.encode(&mut |word| self.words.push(word));
    }

    /// The argument of this instance that starts at a word, where all start at the word `first`.
    fn parameter(image: &Image, first: usize, word: usize) -> Option<Parameter> {
        let starts = image.parameters.iter().scan(first, |next, &parameter| {
            Some((std::mem::replace(next, *next + parameter.words as usize), parameter))
        });
        starts
            .filter(|&(start, parameter)| start == word && parameter.words > 0)
            .last()
            .map(|(_, found)| found)
    }

    pub(crate) fn note_layout(&mut self, address: u64, numbers: &[u64]) {
        let mix =
            |hash: u64, number: &u64| (hash.rotate_left(23) ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.layouts = numbers.iter().chain([&(address % 16)]).fold(self.layouts, mix);
    }

    pub(crate) fn note(&mut self, access: Access) -> Result<()> {
        if !access.allocation.memory.belongs_to(&self.runtime.heap) {
            return invalid("a buffer of one device was passed to another");
        }
        self.accesses.push(access);
        Ok(())
    }

    /// Puts the first `len` words of an allocation.
    pub(crate) fn put_words(&mut self, allocation: &Arc<Allocation>, len: u32, writes: bool) -> Result<()> {
        self.note(allocation.access(writes))?;
        // SAFETY: the words are inside, and whoever sends them to a kernel holds the noted allocations.
        self.put(unsafe { Words::new(allocation.memory.range(0, len as usize * 4), len) });
        Ok(())
    }

    /// Puts words through which blocks wait for each other, and whose bytes are all `byte` when the kernel starts.
    pub(crate) fn put_signals(&mut self, what: &str, words: &Buffer<u32>, byte: u8) -> Result<()> {
        self.couples_blocks = true;
        self.put_fresh(what, words, byte)
    }

    /// The same for so many new words, which are zero and on which no block waits.
    pub(crate) fn put_new(&mut self, what: &str, len: usize) -> Result<()> {
        self.put_fresh(what, &Buffer::allocate_for(self.runtime, self.foreign, len.into())?, 0)
    }

    fn put_fresh(&mut self, what: &str, words: &Buffer<u32>, byte: u8) -> Result<()> {
        if !matches!(self.purpose, Purpose::Launch | Purpose::Graph | Purpose::Resident) {
            return invalid(format!(
                "{what} is cleared when its kernel starts, so it cannot go in a request or a list: pass it to the kernel"
            ));
        }
        self.resets.push((words.allocation.clone(), byte));
        self.put_words(&words.allocation, words.columns() as u32, true)
    }
}

impl<T: Plain> Encode<T> for T {
    fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
        encoder.put(self.clone());
        Ok(())
    }
}

macro_rules! tuple {
    ($($host:ident $wire:ident $_:ident $index:tt)*) => {
        impl<$($wire, $host: Encode<$wire>),*> Encode<Fields<($($wire,)*)>> for ($($host,)*) {
            fn encode(&mut self, encoder: &mut Encoder) -> Result<()> {
                $(self.$index.encode(encoder)?;)*
                Ok(())
            }
        }
    };
}

each_tuple!(tuple);

/// A matrix, its first word, and its map if TMA can address it.
struct Unmapped(Access, usize, Option<gpu_executor_abi::TensorMap>);
