//! `#[kernel]` on an `async fn`, which is the one task of the kernel's one role.

use quote::{format_ident, quote};
use syn::{Error, FnArg, ItemFn, Pat, parse_quote};

use crate::instances::name_of;

/// Makes it a function that returns that role.
pub fn wrap(kernel: &mut ItemFn) -> syn::Result<()> {
    let group = match kernel.sig.inputs.first() {
        Some(FnArg::Typed(first)) if is_group(&first.ty) && first.attrs.is_empty() => first.ty.clone(),
        _ => {
            let message =
                "an `async` kernel starts with the handle of its task: `warp: Warp` or `group: Warpgroup`";
            return Err(Error::new_spanned(&kernel.sig.ident, message));
        }
    };
    let mut task = kernel.clone();
    (task.attrs, task.vis) = (Vec::new(), syn::Visibility::Inherited);
    task.sig.generics.type_params_mut().for_each(|parameter| parameter.bounds.push(parse_quote!('static)));
    for input in &mut task.sig.inputs {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(input, "a kernel has no `self`"));
        };
        input.attrs.retain(|attribute| {
            !["shape", "shared", "requests"].iter().any(|own| attribute.path().is_ident(own))
        });
    }

    let mut names = Vec::new();
    kernel.sig.inputs = std::mem::take(&mut kernel.sig.inputs).into_iter().skip(1).collect();
    for (index, input) in kernel.sig.inputs.iter_mut().enumerate() {
        let FnArg::Typed(input) = input else { continue };
        let name = match &*input.pat {
            Pat::Ident(plain) => plain.ident.clone(),
            _ => format_ident!("parameter{index}"),
        };
        *input.pat = parse_quote!(#name);
        names.push(name);
    }
    // A parameter can have the function's name, and so hide it.
    let (function, generics) = (&kernel.sig.ident, kernel.sig.generics.params.iter().map(name_of));
    let (call, unsafety) = (quote!(#function::<#(#generics),*>), kernel.sig.unsafety);
    kernel.block = parse_quote!({
        let __task = {
            #[::gpu_executor::task]
            #[allow(clippy::too_many_arguments, clippy::type_complexity)]
            #task
            #call
        };
        ::gpu_executor::abi::role::<#group, _>(move |__group| #unsafety { __task(__group, #(#names),*) })
    });
    (kernel.sig.asyncness, kernel.sig.output) = (None, parse_quote!(-> impl ::gpu_executor::Roles));
    Ok(())
}

/// Any path could name one, but those with generic arguments, and numbers, are surely the host's arguments.
fn is_group(kind: &syn::Type) -> bool {
    match kind {
        syn::Type::Group(group) => is_group(&group.elem),
        syn::Type::Path(path) => path.path.segments.last().is_some_and(|last| {
            last.arguments.is_none() && last.ident.to_string().starts_with(char::is_uppercase)
        }),
        _ => false,
    }
}
