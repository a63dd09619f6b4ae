//! `#[kernel]` on a function that returns no roles, and so runs once for each thread.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{Error, FnArg, ItemFn, Type};

use crate::parts::{Parts, take_attribute};

pub fn parts(body: &mut ItemFn) -> syn::Result<Parts> {
    let (mut names, mut types, mut passed) = (Vec::new(), Vec::new(), Vec::new());
    let (mut described, mut shared, mut shared_names) = (Vec::new(), Vec::new(), Vec::new());
    for (index, input) in body.sig.inputs.iter_mut().enumerate() {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(input, "a kernel has no `self`"));
        };
        if let Some(attribute) = input.attrs.iter().find(|attribute| attribute.path().is_ident("requests")) {
            return Err(Error::new_spanned(
                attribute,
                "only a kernel that returns `impl Roles` can have this",
            ));
        }
        let name = format_ident!("parameter{index}");
        if take_attribute(input, "shared") {
            shared.push((input.pat.to_token_stream().to_string(), (*input.ty).clone()));
            passed.push(quote!(#name));
            shared_names.push(name);
            continue;
        }
        let (wire, value) = stand_in(&input.ty, &name)?;
        names.push(name);
        described.push(((*input.pat).clone(), wire.clone()));
        types.push(wire);
        passed.push(value);
    }
    let (arguments, shared_types) = (quote!((#(#types,)*)), shared.iter().map(|(_, kind)| kind));
    Ok(Parts {
        run: quote!(((#(#names,)*): #arguments, (#(#shared_names,)*): (#(#shared_types,)*))),
        call: quote!(#(#passed),*),
        enter: quote!(::gpu_executor::abi::enter_threads::<__Kernel, _, _>),
        shared,
        has_roles: false,
        message: arguments.clone(),
        passed: described,
        mode: quote!(::gpu_executor::PerThread),
        arguments,
    })
}

/// The message that stands for a parameter, and how to get the parameter from it.
fn stand_in(parameter: &Type, name: &syn::Ident) -> syn::Result<(TokenStream, TokenStream)> {
    Ok(match parameter {
        Type::Group(group) => return stand_in(&group.elem, name),
        Type::Reference(reference) => match &*reference.elem {
            Type::Slice(syn::TypeSlice { elem, .. }) if reference.mutability.is_none() => {
                (quote!(::gpu_executor::abi::Borrowed<#elem>), quote!(#name.get()))
            }
            _ => {
                return Err(Error::new_spanned(
                    reference,
                    "a kernel reads a `&[T]`, and writes a `DisjointSlice<T>`",
                ));
            }
        },
        Type::Ptr(syn::TypePtr { elem, mutability: None, .. }) => {
            (quote!(::gpu_executor::abi::Borrowed<#elem>), quote!(#name.get().as_ptr()))
        }
        Type::Ptr(syn::TypePtr { elem, .. }) => {
            (quote!(::gpu_executor::abi::Pointer<#elem>), quote!(#name.get()))
        }
        other => (quote!(#other), quote!(#name)),
    })
}
