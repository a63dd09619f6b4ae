//! What `#[kernel]` tells `gpu-python`, in a crate that depends on that.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Error, FnArg, ItemFn, Pat};

use crate::instances::Instance;
use crate::parts::take_attribute;

/// Takes `#[inout]` off the parameters, and gives what adds the kernel to the crate's Python module.
pub fn registration(body: &mut ItemFn, instances: &[Instance]) -> syn::Result<TokenStream> {
    let (mut parameters, own) = (Vec::new(), usize::from(body.sig.asyncness.is_some()));
    for (index, input) in body.sig.inputs.iter_mut().enumerate() {
        let FnArg::Typed(input) = input else { continue };
        let is_inout = take_attribute(input, "inout");
        let has = |name| input.attrs.iter().any(|attribute| attribute.path().is_ident(name));
        let name = match &*input.pat {
            _ if index < own || has("shared") || has("requests") => match is_inout {
                true => {
                    return Err(Error::new_spanned(
                        input,
                        "only an argument from the host can be `#[inout]`",
                    ));
                }
                false => continue,
            },
            Pat::Ident(plain) => plain.ident.to_string(),
            _ => format!("parameter{}", index - own),
        };
        parameters.push(quote!((#name, #is_inout)));
    }
    if std::env::var_os("GPU_EXECUTOR_PYTHON").is_none() || !crate::built::is_library() {
        return Ok(TokenStream::new());
    }

    let (function, name) = (&body.sig.ident, body.sig.ident.unraw().to_string());
    let docs = body.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let docs =
        docs.filter_map(|attribute| Some(attribute.meta.require_name_value().ok()?.value.to_token_stream()));
    let arguments = instances.iter().map(|instance| &instance.arguments);
    Ok(quote! {
        #[cfg(not(target_arch = "nvptx64"))]
        #[allow(unused_braces, unused_unsafe)]
        const _: () = {
            ::gpu_python::submit! {
                ::gpu_python::Definition {
                    name: #name,
                    docs: &[#(#docs),*],
                    parameters: &[#(#parameters),*],
                    instances: |__all| unsafe { #(__all.add(#function::<#(#arguments),*>());)* },
                }
            }
        };
    })
}
