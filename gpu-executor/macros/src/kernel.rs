//! `#[kernel]`: an entry point for the device, and a typed handle for the host.

use std::env;
use std::path::Path;

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, ItemFn, ReturnType, parse_quote};

use crate::{plain, roles};

/// What differs between a kernel with roles and a plain one.
pub struct Parts {
    /// The tuple of the host's arguments, and the handle's other type parameter.
    pub arguments: TokenStream,
    pub mode: TokenStream,
    /// All that a launch passes.
    pub message: TokenStream,
    /// The same one by one, each with its pattern.
    pub passed: Vec<(syn::Pat, TokenStream)>,
    /// Defines `__run`, which calls `__body`.
    pub glue: TokenStream,
    /// The function that takes a launch's words and `__run`.
    pub enter: TokenStream,
    /// Makes the handle from `__Gpu`, `ptx` and `__entry`.
    pub construct: TokenStream,
}

pub fn expand(options: TokenStream, mut body: ItemFn) -> syn::Result<TokenStream> {
    if let Some(token) = body.sig.asyncness {
        return Err(Error::new_spanned(
            token,
            "a kernel is an ordinary `fn` that returns its roles; its tasks are async",
        ));
    }
    if !body.sig.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &body.sig.generics,
            "a kernel cannot be generic: call a generic function from it",
        ));
    }
    let Parts { arguments, mode, message, passed, glue, enter, construct } = match body.sig.output {
        ReturnType::Default if options.is_empty() => plain::parts(&body)?,
        ReturnType::Default => {
            return Err(Error::new_spanned(options, "a kernel without roles has no options"));
        }
        ReturnType::Type(..) => roles::parts(options, &mut body)?,
    };

    let name = std::mem::replace(&mut body.sig.ident, format_ident!("__body"));
    let (vis, unsafety) = (std::mem::replace(&mut body.vis, syn::Visibility::Inherited), body.sig.unsafety);
    let (docs, others) =
        std::mem::take(&mut body.attrs).into_iter().partition::<Vec<_>, _>(|a| a.path().is_ident("doc"));
    body.block.stmts.insert(
        0,
        parse_quote!(
            #[allow(unused_imports)]
            use ::gpu_executor::GpuFloat as _;
        ),
    );
    let (text, embedded) = (name.to_string(), embedded(&name, &passed));
    let types = passed.iter().map(|(_, kind)| kind);
    let common = quote! {
        #(#others)*
        #[allow(clippy::too_many_arguments, clippy::type_complexity)]
        #body

        #glue
    };

    Ok(quote! {
        #(#docs)*
        #[cfg(not(target_arch = "nvptx64"))]
        #[allow(clippy::type_complexity)]
        // One copy, so that its PTX is embedded, and loaded, once.
        #[inline(never)]
        #vis #unsafety fn #name() -> ::gpu_executor::Kernel<#arguments, #mode> {
            #common

            unsafe fn __entry(words: &[u32]) {
                unsafe { #enter(words, __run) }
            }

            struct __Gpu;
            impl ::gpu_executor::abi::GpuBuild for __Gpu {
                const NAME: &str = #text;
                const RESOURCES: Option<[u32; 4]> = __BUILT.1;
            }

            #[cfg(gpu_executor_ptx)]
            const __BUILT: (::core::result::Result<::gpu_executor::abi::Ptx, &str>, Option<[u32; 4]>) = #embedded;
            #[cfg(not(gpu_executor_ptx))]
            const __BUILT: (::core::result::Result<::gpu_executor::abi::Ptx, &str>, Option<[u32; 4]>) =
                (Err(env!("GPU_EXECUTOR_NOTE", "call `gpu_executor_build::kernels()` in build.rs")), None);
            let ptx = __BUILT.0;
            unsafe { #construct }
        }

        // Lets `pub use` name the kernel in both builds.
        #(#docs)*
        #[cfg(target_arch = "nvptx64")]
        #[allow(dead_code)]
        #vis #unsafety fn #name() {
            #common

            let _ = __run;

            // Only the crate that is being built has entries, not those that it depends on.
            #[cfg(gpu_executor_entries)]
            #[unsafe(export_name = #text)]
            unsafe extern "ptx-kernel" fn __entry(
                parameters: ::gpu_executor::abi::Parameters<
                    { <(::gpu_executor::abi::Launch, #message) as ::gpu_executor::Message>::WORDS as usize },
                >,
            ) {
                #(::gpu_executor::abi::declare_argument::<#types>();)*
                unsafe { #enter(&parameters.0, __run) }
            }
        }
    })
}

/// The kernel's packed PTX and its resources, once its arguments have been compared with those of the GPU's build.
/// Only the library has been built for the GPU, and it may have another kernel of this name.
fn embedded(name: &Ident, passed: &[(syn::Pat, TokenStream)]) -> TokenStream {
    let (packed, notes) = (format!("/{name}.deflate"), format!("/{name}.notes"));
    let is_library =
        ["CARGO_BIN_NAME", "CARGO_TARGET_TMPDIR"].iter().all(|other| env::var_os(other).is_none());
    if is_library && env::var("OUT_DIR").is_ok_and(|folder| Path::new(&(folder + &packed)).exists()) {
        let count = passed.len();
        let miscount =
            format!("the kernel `{name}` has other arguments in the host's build than in the GPU's");
        let checks = passed.iter().enumerate().map(|(index, (pattern, kind))| {
            let message = format!(
                "the argument `{}` of the kernel `{name}` is not the same in the host's build and the GPU's: its type, and \
                 those of its fields, must not depend on a `cfg`",
                pattern.to_token_stream()
            );
            let is_same = quote!(arguments[#index] == <#kind as ::gpu_executor::Message>::FINGERPRINT);
            quote_spanned!(pattern.span()=> ::core::assert!(#is_same, "{}", #message);)
        });
        return quote!({
            let (resources, arguments): (_, &[u64]) = include!(concat!(env!("OUT_DIR"), #notes));
            ::core::assert!(arguments.len() == #count, #miscount);
            #(#checks)*
            (Ok(::gpu_executor::abi::Ptx(include_bytes!(concat!(env!("OUT_DIR"), #packed)))), Some(resources))
        });
    }
    let message = format!(
        "the kernel `{name}` was not built for the GPU: put it in the package's library, src/lib.rs, under no `#[cfg]`"
    );
    Error::new_spanned(name, message).into_compile_error()
}
