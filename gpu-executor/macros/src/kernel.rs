//! `#[kernel]`: an entry point for the device, and a typed handle for the host.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::{Error, ItemFn, ReturnType, parse_quote};

use crate::instances::{self, Instance, name_of};
use crate::parts::Parts;
use crate::shape::Shapes;
use crate::{built, generic, one_role, plain, python, roles, shape};

pub fn expand(options: TokenStream, mut body: ItemFn) -> syn::Result<TokenStream> {
    let instances = instances::take(options, &mut body)?;
    let registration = python::registration(&mut body, &instances)?;
    if body.sig.asyncness.is_some() {
        one_role::wrap(&mut body)?;
    }
    let shapes = shape::take(&mut body)?;
    let parts =
        match (&body.sig.output, instances.iter().find_map(|instance| instance.warp_registers.as_ref())) {
            (ReturnType::Default, None) => plain::parts(&mut body)?,
            (ReturnType::Default, Some(registers)) => {
                return Err(Error::new_spanned(registers, "a kernel without roles has no `warp_registers`"));
            }
            (ReturnType::Type(..), _) => roles::parts(&mut body)?,
        };
    body.sig.generics.type_params_mut().for_each(|parameter| parameter.bounds.push(parse_quote!('static)));
    let docs: Vec<_> = body.attrs.extract_if(.., |attribute| attribute.path().is_ident("doc")).collect();

    let (vis, unsafety, function) = (&body.vis, body.sig.unsafety, &body.sig.ident);
    let Parts { arguments, mode, .. } = &parts;
    let arguments = generic::as_supplied(arguments, &body.sig.generics)?;
    let (handle, common, errors) = (
        quote!(::gpu_executor::Kernel<#arguments, #mode>),
        common(body.clone(), &parts, &shapes)?,
        built::errors(function),
    );
    if body.sig.generics.params.is_empty() {
        let (items, image) = instance(function, &instances[0], &parts);
        return Ok(quote! {
            #errors
            #registration

            #(#docs)*
            #[cfg(not(target_arch = "nvptx64"))]
            #[allow(clippy::type_complexity)]
            // One copy, so that its PTX is embedded, and loaded, once.
            #[inline(never)]
            #vis #unsafety fn #function() -> #handle {
                #common
                #items
                ::gpu_executor::Kernel::of_own(unsafe { #image })
            }

            // Lets `pub use` name the kernel in both builds.
            #(#docs)*
            #[cfg(target_arch = "nvptx64")]
            #[allow(dead_code)]
            #vis #unsafety fn #function() {
                #common
                #items
            }
        });
    }

    let (handles, listing) =
        (generic::handles(&body, &docs, &handle, &instances), generic::listing(function));
    let blocks = instances.iter().map(|listed| {
        let ((items, image), arguments) = (instance(function, listed, &parts), &listed.arguments);
        quote!({
            #items

            #[cfg(not(target_arch = "nvptx64"))]
            impl #listing<#(#arguments),*> for () {
                #[inline(never)]
                fn image() -> ::gpu_executor::abi::Image {
                    unsafe { #image }
                }
            }
        })
    });
    // The function only gives the body the path that reports know it by.
    Ok(quote! {
        #errors
        #registration
        #handles

        #[allow(dead_code, non_local_definitions, unused_braces)]
        const _: () = {
            fn #function() {
                #common
                #(#blocks)*
            }
        };
    })
}

/// What all instances share: `__body`, `__run` which calls that, and what `__Signature` knows of its parameters.
fn common(
    mut body: ItemFn,
    Parts { message, passed, shared, run, call, has_roles, .. }: &Parts,
    shapes: &Shapes,
) -> syn::Result<TokenStream> {
    let from_host = shapes.arguments(passed);
    let (shapes, from_host) =
        (shapes.declare(&body, from_host)?, Vec::from_iter(from_host.iter().map(|(_, kind)| kind)));
    (body.sig.ident, body.vis) = (format_ident!("__body"), syn::Visibility::Inherited);
    body.block.stmts.insert(
        0,
        parse_quote!(
            #[allow(unused_imports)]
            use ::gpu_executor::GpuFloat as _;
        ),
    );
    let generics = &body.sig.generics;
    let ((bounded, _, clause), bare) = (generics.split_for_impl(), generic::bare(generics));
    let names: Vec<_> = generics.params.iter().map(name_of).collect();
    let (types, described) = (
        generics.type_params().map(|parameter| &parameter.ident),
        generics.params.iter().map(generic::described),
    );
    let passed: Vec<_> = passed.iter().map(|(_, kind)| kind).collect();
    // A size that has failed in the GPU's build has been reported, in fewer words than the compiler would use.
    let shared = if built::has_failed() { &[][..] } else { shared };
    let bytes = if *has_roles { quote!(shared_bytes) } else { quote!(thread_shared_bytes) };
    let shared =
        shared.iter().map(|(pattern, kind)| quote!((#pattern, ::gpu_executor::abi::#bytes::<#kind>())));
    Ok(quote! {
        #[allow(clippy::too_many_arguments, clippy::type_complexity)]
        #body

        #[allow(clippy::type_complexity, clippy::unused_unit)]
        fn __run #bounded #run #clause {
            #[allow(unused_unsafe)]
            unsafe { __body::<#(#names),*>(#call) }
        }

        struct __Signature<#(#bare),*>(::core::marker::PhantomData<(#(#types,)*)>);

        #[allow(dead_code)]
        impl #bounded __Signature<#(#names),*> #clause {
            const WORDS: usize = <(::gpu_executor::abi::Launch, #message) as ::gpu_executor::Message>::WORDS as usize;
            const FINGERPRINTS: &'static [u64] = &[#(<#passed as ::gpu_executor::Message>::FINGERPRINT),*];
            const SHARED: &'static [(&'static str, u32)] = &[#(#shared),*];
            #[cfg(not(target_arch = "nvptx64"))]
            const GENERICS: &'static [(&'static str, ::gpu_executor::abi::Generic)] = &[#(#described),*];
            #[cfg(not(target_arch = "nvptx64"))]
            #[allow(clippy::unnecessary_cast)]
            const SHAPES: &'static [::gpu_executor::abi::shape::Declared] = &[#(#shapes),*];
            const PARAMETERS: &'static [::gpu_executor::abi::Parameter] = &[#(::gpu_executor::abi::parameter::<#from_host>()),*];

            #[cfg(target_arch = "nvptx64")]
            #[inline(always)]
            fn declare() {
                #(::gpu_executor::abi::declare_argument::<#passed>();)*
            }
        }
    })
}

/// The items of one instance, and what makes its image of them.
fn instance(function: &Ident, instance: &Instance, parts: &Parts) -> (TokenStream, TokenStream) {
    let (Instance { name, arguments, warp_registers }, enter) = (instance, &parts.enter);
    let (signature, run) = (quote!(__Signature::<#(#arguments),*>), quote!(__run::<#(#arguments),*>));
    let warp_registers = warp_registers.clone().unwrap_or_else(|| parse_quote!(0));
    let pattern = format!(
        "({})",
        parts.shared.iter().map(|(pattern, _)| pattern.as_str()).collect::<Vec<_>>().join(", ")
    );
    let code = built::code(function, name, &parts.passed, quote!(#signature::FINGERPRINTS));
    let gpu = quote!(::core::result::Result<(::gpu_executor::abi::Ptx, [u32; 4]), &'static str>);
    let items = quote! {
        struct __Kernel;

        impl ::gpu_executor::abi::Instance for __Kernel {
            const NAME: &'static str = #name;
            const WARP_REGISTERS: u32 = #warp_registers;
            const SHARED: &'static [(&'static str, u32)] = #signature::SHARED;
        }

        // Only the crate that is being built has entries, not those that it depends on.
        #[cfg(all(target_arch = "nvptx64", gpu_executor_entries))]
        #[unsafe(export_name = #name)]
        unsafe extern "ptx-kernel" fn __entry(parameters: ::gpu_executor::abi::Parameters<{ #signature::WORDS }>) {
            #signature::declare();
            unsafe { #enter(&parameters.0, #run) }
        }

        #[cfg(not(target_arch = "nvptx64"))]
        unsafe fn __entry(words: &[u32]) {
            unsafe { #enter(words, #run) }
        }

        #[cfg(all(not(target_arch = "nvptx64"), gpu_executor_ptx))]
        const __GPU: #gpu = #code;
        #[cfg(not(any(target_arch = "nvptx64", gpu_executor_ptx)))]
        const __GPU: #gpu = ::core::result::Result::Err(::core::env!("GPU_EXECUTOR_NOTE", "call `gpu_executor_build::kernels()` in build.rs"));

        #[cfg(not(target_arch = "nvptx64"))]
        impl ::gpu_executor::abi::Built for __Kernel {
            const GENERICS: &'static [(&'static str, ::gpu_executor::abi::Generic)] = #signature::GENERICS;
            const SHAPES: &'static [::gpu_executor::abi::shape::Declared] = #signature::SHAPES;
            const PARAMETERS: &'static [::gpu_executor::abi::Parameter] = #signature::PARAMETERS;
            const PATTERN: &'static str = #pattern;
            const GPU: #gpu = __GPU;
        }
    };
    let image = match parts.has_roles {
        true => quote!(::gpu_executor::abi::Image::with_roles::<__Kernel, _, _, _, _>(__entry, #run)),
        false => quote!(::gpu_executor::abi::Image::plain::<__Kernel, _, _>(__entry, #run)),
    };
    (items, image)
}
