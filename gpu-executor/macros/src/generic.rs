//! The host's handles to a generic kernel: one for an instance, and a list of them all.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{GenericParam, Generics, ItemFn};

use crate::instances::{Instance, name_of};

/// The trait that `()` has for the generic arguments of each instance.
pub fn listing(function: &Ident) -> Ident {
    let capitalized =
        |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect();
    let name: String =
        format_ident!("{function}_instance").to_string().split('_').map::<String, _>(capitalized).collect();
    format_ident!("{name}")
}

/// The parameters without their bounds.
pub fn bare(generics: &Generics) -> Vec<TokenStream> {
    let bare = |parameter: &GenericParam| match parameter {
        GenericParam::Const(syn::ConstParam { ident, ty, .. }) => quote!(const #ident: #ty),
        other => name_of(other).to_token_stream(),
    };
    generics.params.iter().map(bare).collect()
}

/// A parameter's name and value, as the library keeps them.
pub fn described(parameter: &GenericParam) -> TokenStream {
    let (name, text) = (name_of(parameter), name_of(parameter).to_string());
    match parameter {
        GenericParam::Type(_) => {
            quote!((#text, ::gpu_executor::abi::Generic::Type(::core::any::TypeId::of::<#name>())))
        }
        _ => quote!((#text, ::gpu_executor::abi::Generic::Constant(#name as i128))),
    }
}

/// The tuple of arguments, with one cut or height of boxes in place of each that depends on the instance. The host supplies
/// all alike.
pub fn as_supplied(arguments: &TokenStream, generics: &Generics) -> syn::Result<TokenStream> {
    let mut tuple: syn::TypeTuple = syn::parse2(arguments.clone())?;
    for argument in &mut tuple.elems {
        let syn::Type::Path(path) = argument else { continue };
        let Some(last) = path.path.segments.last_mut() else { continue };
        let (at, any) = match last.ident.to_string().as_str() {
            "Output" => (1, quote!(::gpu_executor::ByRows<0>)),
            "Matrix" => (2, quote!(64)),
            "Tensor" => (1, quote!(64)),
            _ => continue,
        };
        if let syn::PathArguments::AngleBracketed(own) = &mut last.arguments
            && let Some(own) = own.args.get_mut(at)
            && generics.params.iter().any(|parameter| mentions(own.to_token_stream(), name_of(parameter)))
        {
            *own = syn::parse2(any)?;
        }
    }
    Ok(tuple.into_token_stream())
}

/// `handle` is the type of each.
pub fn handles(
    body: &ItemFn,
    docs: &[syn::Attribute],
    handle: &TokenStream,
    instances: &[Instance],
) -> TokenStream {
    let (vis, syn::Signature { unsafety, ident: function, generics, .. }) = (&body.vis, &body.sig);
    let (listing, list, images) =
        (listing(function), format_ident!("{function}_instances"), format_ident!("__{function}_images"));
    let (bare, names) = (bare(generics), generics.params.iter().map(name_of).collect::<Vec<_>>());
    let own_bounds =
        generics.type_params().map(|syn::TypeParam { ident, bounds, .. }| quote!(#ident: #bounds));
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let bounds: Vec<_> = own_bounds.chain(predicates.map(ToTokens::to_token_stream)).collect();

    // Instances that differ only in the other parameters have handles of one type.
    let (typed, others): (Vec<_>, Vec<_>) =
        (0..names.len()).partition(|&at| mentions(handle.clone(), names[at]));
    let typed_bounds =
        bounds.iter().filter(|&bound| others.iter().all(|&at| !mentions(bound.clone(), names[at])));
    let typed_bare = typed.iter().map(|&at| &bare[at]);
    let arguments = instances.iter().map(|instance| &instance.arguments);
    let unlisted = format!("the kernel `{function}` has no instance with these generic arguments");
    let about = format!(
        "The instances of [`{function}`](fn@{function}) with this signature, in the order in which they are listed."
    );
    quote! {
        #(#docs)*
        #[cfg(not(target_arch = "nvptx64"))]
        #[allow(clippy::type_complexity, private_bounds)]
        #vis #unsafety fn #function<#(#bare),*>() -> #handle where #(#bounds,)* (): #listing<#(#names),*> {
            ::gpu_executor::Kernel::of_own(<() as #listing<#(#names),*>>::image())
        }

        #[doc = #about]
        #[cfg(not(target_arch = "nvptx64"))]
        #[allow(clippy::type_complexity, dead_code)]
        #vis #unsafety fn #list<#(#typed_bare),*>() -> ::gpu_executor::abi::Vec<#handle> where #(#typed_bounds,)* {
            #images().into_iter().filter_map(::gpu_executor::Kernel::of).collect()
        }

        #[cfg(not(target_arch = "nvptx64"))]
        #[allow(unused_braces)]
        fn #images() -> ::gpu_executor::abi::Vec<::gpu_executor::abi::Image> {
            [#(<() as #listing<#(#arguments),*>>::image()),*].into()
        }

        #[doc(hidden)]
        #[cfg(not(target_arch = "nvptx64"))]
        #[diagnostic::on_unimplemented(message = #unlisted, label = "not listed", note = "add them to its `#[kernel(..)]`")]
        #vis trait #listing<#(#bare),*> {
            fn image() -> ::gpu_executor::abi::Image;
        }

        // These let `pub use` name the handles in both builds.
        #[doc(hidden)]
        #[cfg(target_arch = "nvptx64")]
        #[allow(dead_code)]
        #vis fn #function() {}

        #[doc(hidden)]
        #[cfg(target_arch = "nvptx64")]
        #[allow(dead_code)]
        #vis fn #list() {}
    }
}

fn mentions(code: TokenStream, name: &Ident) -> bool {
    code.into_iter().any(|token| match token {
        TokenTree::Ident(word) => word.unraw() == name.unraw(),
        TokenTree::Group(group) => mentions(group.stream(), name),
        _ => false,
    })
}
