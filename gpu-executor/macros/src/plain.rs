//! `#[kernel]` on a function that returns no roles, and so runs once for each thread.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Error, FnArg, ItemFn, Type};

use crate::parts::Parts;

pub fn parts(body: &ItemFn) -> syn::Result<Parts> {
    let (mut names, mut types, mut passed) = (Vec::new(), Vec::new(), Vec::new());
    let mut described = Vec::new();
    for (index, input) in body.sig.inputs.iter().enumerate() {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(input, "a kernel has no `self`"));
        };
        if let Some(attribute) =
            input.attrs.iter().find(|a| a.path().is_ident("shared") || a.path().is_ident("requests"))
        {
            return Err(Error::new_spanned(
                attribute,
                "only a kernel that returns `impl Roles` can have this",
            ));
        }
        let name = format_ident!("parameter{index}");
        let (wire, value) = stand_in(&input.ty, &name)?;
        names.push(name);
        described.push(((*input.pat).clone(), wire.clone()));
        types.push(wire);
        passed.push(value);
    }
    let arguments = quote!((#(#types,)*));
    Ok(Parts {
        run: quote!(((#(#names,)*): #arguments)),
        call: quote!(#(#passed),*),
        enter: quote!(::gpu_executor::abi::enter_threads),
        shared: Vec::new(),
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
