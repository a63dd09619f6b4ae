//! `#[kernel]` on a function that returns its roles.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::parse::Parser;
use syn::{Error, Expr, FnArg, ItemFn, PatType, parse_quote};

use crate::kernel::Parts;

pub fn parts(options: TokenStream, body: &mut ItemFn) -> syn::Result<Parts> {
    let mut warp_registers: Expr = parse_quote!(0);
    syn::meta::parser(|option| {
        if !option.path.is_ident("warp_registers") {
            return Err(option.error("the only option of a kernel is `warp_registers = N`"));
        }
        warp_registers = option.value()?.parse()?;
        Ok(())
    })
    .parse2(options)?;

    let (mut arguments, mut shared, mut requests) = (Parameters::default(), Parameters::default(), None);
    let (mut passed, mut patterns, mut from_host) = (Vec::new(), Vec::new(), Vec::new());
    for (index, input) in body.sig.inputs.iter_mut().enumerate() {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(input, "a kernel has no `self`"));
        };
        let name = format_ident!("parameter{index}");
        passed.push(name.clone());
        if take_attribute(input, "shared") {
            shared.push(&name, input);
            patterns.push(input.pat.to_token_stream().to_string());
            continue;
        }
        let described = ((*input.pat).clone(), input.ty.to_token_stream());
        if !take_attribute(input, "requests") {
            arguments.push(&name, input);
            from_host.push(described);
        } else if requests.replace((name, input.ty.clone())).is_none() {
            from_host.insert(0, described);
        } else {
            return Err(Error::new_spanned(input, "a kernel has at most one `#[requests]` parameter"));
        }
    }
    let (mode_name, mode) =
        requests.unwrap_or((format_ident!("_mode"), parse_quote!(::gpu_executor::abi::Launched)));
    let (
        Parameters { names: argument_names, types: arguments },
        Parameters { names: shared_names, types: shared },
    ) = (arguments, shared);
    let all = quote!((#mode, (#(#arguments,)*)));
    let pattern = format!("({})", patterns.join(", "));

    Ok(Parts {
        arguments: quote!((#(#arguments,)*)),
        mode: quote!(#mode),
        glue: quote! {
            #[allow(clippy::type_complexity, clippy::unused_unit)]
            fn __run(
                (#mode_name, (#(#argument_names,)*)): #all,
                (#(#shared_names,)*): (#(#shared,)*),
            ) -> impl ::gpu_executor::Roles {
                #[allow(unused_unsafe)]
                unsafe { __body(#(#passed),*) }
            }
        },
        message: all,
        passed: from_host,
        enter: quote!(::gpu_executor::abi::enter::<_, _, _, { #warp_registers }>),
        construct: quote!(::gpu_executor::Kernel::new::<__Gpu, _, _, _, { #warp_registers }>(#pattern, ptx, __entry, __run)),
    })
}

#[derive(Default)]
struct Parameters {
    names: Vec<syn::Ident>,
    types: Vec<syn::Type>,
}

impl Parameters {
    fn push(&mut self, name: &syn::Ident, input: &PatType) {
        self.names.push(name.clone());
        self.types.push((*input.ty).clone());
    }
}

fn take_attribute(input: &mut PatType, name: &str) -> bool {
    input.attrs.extract_if(.., |attribute| attribute.path().is_ident(name)).count() > 0
}
