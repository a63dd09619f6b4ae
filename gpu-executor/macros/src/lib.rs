//! The attributes and derives of `gpu-executor`. Use them through that crate.

mod built;
mod format;
mod generic;
mod instances;
mod kernel;
mod message;
mod one_role;
mod parts;
mod plain;
mod python;
mod roles;
mod shape;
mod task;

use proc_macro::TokenStream;
use syn::parse::Parser;
use syn::parse_macro_input;

/// Makes a kernel of an `async fn`, or of a function that returns its roles.
///
/// An `async fn` is the one task of each block. Its first parameter is that task's `Warp` or `Warpgroup`.
///
/// | Parameter | Comes from |
/// |---|---|
/// | `x: T` | The host. `T` is a `Message`. |
/// | `#[shape(m, n <= N)] x: T` | The host, which checks the axes: names, `_`, arithmetic, or a name with a bound. |
/// | `#[inout] x: Output<T>` | The host. The kernel reads what it holds, so a call from Python passes it, and gets no new one. |
/// | `#[shared] x: T` | The block's shared memory, laid out at compile time. |
/// | `#[requests] x: Share<Requests<Q, A>>` | The host, one request after another: the kernel is resident. |
///
/// On the host the function takes no arguments, and returns a `Kernel` to launch.
///
/// `#[kernel(warp_registers = 40)]` leaves each lane of the warp roles that many registers, and gives
/// the rest to the warpgroups.
///
/// A kernel can be generic over types and constants. `#[kernel(T = [bf16, f16], N = [128, 256])]` compiles an **instance**
/// for each combination, and a further `#[kernel]` on the same function adds more. On the host, `gemm::<bf16, 256>()` is one
/// of them. `gemm_instances::<bf16>()` lists them, and takes the generic parameters that the host's arguments mention.
///
/// A function that returns nothing is a plain kernel, which runs once for each thread: see `thread`. It can take
/// `&[T]`, `DisjointSlice<T>` and raw pointers too. If it is an `unsafe fn`, so is the function on the host.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    finish(kernel::expand(options.into(), parse_macro_input!(item)))
}

/// Makes an `async fn` a `Task`: a future that costs nothing to await when it has its warp to itself.
///
/// Put it on a role's function, and on any helper that waits inside a hot loop.
#[proc_macro_attribute]
pub fn task(options: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(options as syn::parse::Nothing);
    finish(task::expand(parse_macro_input!(item)))
}

/// Derives `Message` for a struct or enum of messages. The host supplies such a struct as a tuple of its fields.
#[proc_macro_derive(Message, attributes(message))]
pub fn message(item: TokenStream) -> TokenStream {
    finish(message::expand(parse_macro_input!(item), false))
}

/// Derives `Plain` and `Message` for a struct or enum of plain fields.
#[proc_macro_derive(Plain)]
pub fn plain(item: TokenStream) -> TokenStream {
    finish(message::expand(parse_macro_input!(item), true))
}

/// Prints a line on the host, once for the task or thread that comes first: `println!(warp, "sum = {sum}")`.
///
/// It takes a few microseconds. Lines are never lost: if the host falls behind, the warp waits.
#[proc_macro]
pub fn println(input: TokenStream) -> TokenStream {
    finish(format::println.parse(input))
}

/// `core`'s `panic!`, with a message that reaches the host whole.
#[proc_macro]
pub fn panic(input: TokenStream) -> TokenStream {
    finish(format::panic.parse(input))
}

fn finish(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}
