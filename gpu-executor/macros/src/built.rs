//! What the GPU's build has left in `OUT_DIR`: each kernel's PTX, or the errors.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs};

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Error;
use syn::spanned::Spanned;

/// Only the library has been built for the GPU. A program or a test may have another kernel of the same name.
pub fn is_library() -> bool {
    ["CARGO_BIN_NAME", "CARGO_TARGET_TMPDIR"].iter().all(|other| env::var_os(other).is_none())
}

fn file(name: &str) -> Option<PathBuf> {
    Some(PathBuf::from(env::var_os("OUT_DIR")?).join(name)).filter(|path| is_library() && path.exists())
}

/// The kernel's packed PTX and its resources, once the fingerprints of its arguments have been compared with the GPU's.
pub fn code(
    function: &Ident,
    name: &str,
    passed: &[(syn::Pat, TokenStream)],
    fingerprints: TokenStream,
) -> TokenStream {
    if file(&format!("{name}.deflate")).is_none() {
        let message = format!(
            "the kernel `{name}` was not built for the GPU: put it in the package's library, src/lib.rs, under no `#[cfg]`"
        );
        return Error::new_spanned(function, message).into_compile_error();
    }
    let (packed, notes, count) = (format!("/{name}.deflate"), format!("/{name}.notes"), passed.len());
    let miscount = format!("the kernel `{name}` has other arguments in the host's build than in the GPU's");
    let checks = passed.iter().enumerate().map(|(index, (pattern, _))| {
        let message = format!(
            "the argument `{}` of the kernel `{name}` is not the same in the host's build and the GPU's: its type, and \
             those of its fields, must not depend on a `cfg`",
            pattern.to_token_stream()
        );
        let is_same = quote!(arguments[#index] == #fingerprints[#index]);
        quote_spanned!(pattern.span()=> ::core::assert!(#is_same, "{}", #message);)
    });
    quote!({
        let (resources, arguments): (_, &[u64]) = ::core::include!(::core::concat!(::core::env!("OUT_DIR"), #notes));
        ::core::assert!(arguments.len() == #count, #miscount);
        #(#checks)*
        ::core::result::Result::Ok((::gpu_executor::abi::Ptx(::core::include_bytes!(::core::concat!(::core::env!("OUT_DIR"), #packed))), resources))
    })
}

pub fn has_failed() -> bool {
    file("errors").is_some()
}

/// Reports the errors of the GPU's build that are this kernel's. Those of no kernel go to the first.
///
/// In their file each has a line that says whose it is, then its text, and then a zero byte.
pub fn errors(function: &Ident) -> TokenStream {
    static IS_FIRST: AtomicBool = AtomicBool::new(true);

    let Some(errors) = file("errors").and_then(|path| fs::read_to_string(path).ok()) else {
        return TokenStream::new();
    };
    let (is_first, here) = (IS_FIRST.swap(false, Ordering::Relaxed), proc_macro::Span::call_site());
    let here = format!("{}:{}", here.file(), here.line());
    let reports =
        errors.split('\0').filter_map(|error| error.split_once('\n')).map(|(whose, text)| match whose {
            // The host's build will probably find the same, and with better places. A late lint speaks only if it has not.
            "host" if is_first => quote_spanned! {function.span()=>
                #[allow(dead_code)]
                #[deny(unused_must_use)]
                const _: fn() = || {
                    #[must_use = #text]
                    fn the_build_for_the_gpu_has_failed() -> bool { true }
                    the_build_for_the_gpu_has_failed();
                };
            },
            _ if whose == here || (whose == "any" && is_first) => {
                Error::new(function.span(), text).into_compile_error()
            }
            _ => TokenStream::new(),
        });
    reports.collect()
}
