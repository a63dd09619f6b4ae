//! `#[kernel]` on a function that returns its roles.

use quote::{ToTokens, format_ident, quote};
use syn::{Error, FnArg, ItemFn, PatType, parse_quote};

use crate::parts::{Parts, take_attribute};

pub fn parts(body: &mut ItemFn) -> syn::Result<Parts> {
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

    Ok(Parts {
        arguments: quote!((#(#arguments,)*)),
        mode: quote!(#mode),
        run: quote! {
            ((#mode_name, (#(#argument_names,)*)): #all, (#(#shared_names,)*): (#(#shared,)*)) -> impl ::gpu_executor::Roles
        },
        call: quote!(#(#passed),*),
        message: all,
        passed: from_host,
        shared: patterns.into_iter().zip(shared).collect(),
        enter: quote!(::gpu_executor::abi::enter::<__Kernel, _, _, _>),
        has_roles: true,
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
