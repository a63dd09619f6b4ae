//! `#[derive(Message)]` and `#[derive(Plain)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DataEnum, DeriveInput, Error, Fields, parse_quote};

pub fn expand(mut input: DeriveInput, plain: bool) -> syn::Result<TokenStream> {
    // The library's own handles: `whole` is supplied as one thing, and `owned` also has one owner.
    let (mut whole, mut owned) = (plain, false);
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("message")) {
        let option: syn::Ident = attribute.parse_args()?;
        if option != "whole" && option != "owned" {
            return Err(Error::new_spanned(option, "expected `whole` or `owned`"));
        }
        (whole, owned) = (true, option == "owned");
    }

    let bound = if plain { quote!(::gpu_executor::Plain) } else { quote!(::gpu_executor::Message) };
    let parameters: Vec<_> = input.generics.type_params().map(|parameter| parameter.ident.clone()).collect();
    let bounds = &mut input.generics.make_where_clause().predicates;
    bounds.extend(parameters.iter().map(|name| -> syn::WherePredicate { parse_quote!(#name: 'static) }));
    // What a handle points to shows only in its parameters.
    let mut kinds = Vec::new();
    if whole && !plain {
        bounds.extend(parameters.iter().map(|name| -> syn::WherePredicate { parse_quote!(#name: #bound) }));
        kinds.extend(parameters.iter().map(|name| quote!(<#name as ::gpu_executor::Message>::FINGERPRINT)));
    }
    let (fields, items): (Vec<_>, _) = match &input.data {
        Data::Struct(data) => (data.fields.iter().collect(), of_struct(&data.fields, whole, owned)),
        Data::Enum(data) => {
            (data.variants.iter().flat_map(|variant| &variant.fields).collect(), of_enum(data)?)
        }
        Data::Union(data) => return Err(Error::new_spanned(data.union_token, "a union cannot be a message")),
    };
    bounds.extend(
        fields.iter().map(|syn::Field { ty, .. }| -> syn::WherePredicate { parse_quote!(#ty: #bound) }),
    );

    kinds.extend(input.generics.const_params().map(|syn::ConstParam { ident, .. }| quote!(#ident as u64)));
    kinds.extend(
        fields.iter().map(|syn::Field { ty, .. }| quote!(<#ty as ::gpu_executor::Message>::FINGERPRINT)),
    );
    let (name, outline, parts) = (&input.ident, outline(&input), parts(&input, whole, plain));
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    let marker =
        plain.then(|| quote!(unsafe impl #generics ::gpu_executor::Plain for #name #arguments #bounds {}));
    Ok(quote! {
        #marker

        #[automatically_derived]
        unsafe impl #generics ::gpu_executor::Message for #name #arguments #bounds {
            const FINGERPRINT: u64 = ::gpu_executor::abi::fingerprint(::core::concat!(::core::module_path!(), #outline), &[#whole as u64, #owned as u64, #(#kinds),*]);
            #items
            #parts
        }
    })
}

/// `Message::outline`, unless the type is supplied as one thing. No plain value is made of fields that its own code hides.
fn parts(input: &DeriveInput, whole: bool, plain: bool) -> Option<TokenStream> {
    let is_public = |field: &syn::Field| matches!(field.vis, syn::Visibility::Public(_));
    let body = match &input.data {
        Data::Struct(syn::DataStruct { fields, .. }) if !whole || (plain && fields.iter().all(is_public)) => {
            let names = fields.members().map(|member| quote!(#member).to_string());
            let types = fields.iter().map(|field| &field.ty);
            quote!(#(_form.field(#names, <#types as ::gpu_executor::Message>::outline);)*)
        }
        Data::Enum(data) if data.variants.iter().all(|variant| variant.fields.is_empty()) => {
            let names = data.variants.iter().map(|variant| variant.ident.to_string());
            quote!(_form.whole::<Self, Self>(&[#(#names),*]);)
        }
        _ => return None,
    };
    Some(quote! {
        #[cfg(not(target_arch = "nvptx64"))]
        #[inline]
        fn outline(_form: &mut ::gpu_executor::abi::Form) {
            #body
        }
    })
}

/// The names of a type, of its variants and of their fields, in order.
fn outline(input: &DeriveInput) -> String {
    let named = |name: &syn::Ident, fields: &Fields| {
        let members = fields.members();
        quote!(#name(#(#members)*)).to_string()
    };
    match &input.data {
        Data::Struct(data) => named(&input.ident, &data.fields),
        Data::Enum(data) => {
            data.variants.iter().map(|variant| named(&variant.ident, &variant.fields)).collect()
        }
        Data::Union(_) => String::new(),
    }
}

/// Whether the type has a destructor of its own. Those of its fields may do nothing, as that of a `heapless::Vec` of numbers.
fn drops() -> TokenStream {
    quote!({
        #[allow(unused_imports)]
        use ::gpu_executor::abi::NoDestructor as _;
        ::gpu_executor::abi::Destructor::<Self>::EXISTS
    })
}

fn of_struct(fields: &Fields, whole: bool, owned: bool) -> TokenStream {
    let members: Vec<_> = fields.members().collect();
    let types: Vec<_> =
        fields.iter().map(|syn::Field { ty, .. }| quote!(<#ty as ::gpu_executor::Message>)).collect();
    let drops = drops();
    let wire = if whole { quote!(Self) } else { quote!(::gpu_executor::Fields<(#(#types::Wire,)*)>) };
    quote! {
        type Wire = #wire;
        const WORDS: u32 = 0 #(+ #types::WORDS)*;
        const COPY: bool = !#owned && !#drops #(&& #types::COPY)*;

        fn encode(&self, _put: &mut impl FnMut(u32)) {
            #(#types::encode(&self.#members, _put);)*
        }

        unsafe fn decode(_next: &mut impl FnMut() -> u32) -> Self {
            Self { #(#members: unsafe { #types::decode(_next) },)* }
        }

        unsafe fn arrive(&self, _is_late: bool) {
            #(unsafe { #types::arrive(&self.#members, _is_late) };)*
        }
    }
}

/// The variant's number, its fields, and as many zeros as make all variants equally long.
fn of_enum(data: &DataEnum) -> syn::Result<TokenStream> {
    if data.variants.is_empty() {
        return Err(Error::new_spanned(data.enum_token, "the enum has no values"));
    }
    let (mut lens, mut copies) = (Vec::new(), Vec::new());
    let (mut encodes, mut decodes, mut arrivals) = (Vec::new(), Vec::new(), Vec::new());
    for (number, syn::Variant { ident, fields, .. }) in (0u32..).zip(&data.variants) {
        let members: Vec<_> = fields.members().collect();
        let names: Vec<_> = (0..members.len()).map(|index| format_ident!("field{index}")).collect();
        let types: Vec<_> =
            fields.iter().map(|syn::Field { ty, .. }| quote!(<#ty as ::gpu_executor::Message>)).collect();
        let (len, variant) = (quote!(1 #(+ #types::WORDS)*), quote!(Self::#ident { #(#members: #names),* }));
        let padding = quote!(#len..<Self as ::gpu_executor::Message>::WORDS);
        let case = if number as usize + 1 == data.variants.len() { quote!(_) } else { quote!(#number) };
        encodes.push(quote!(#variant => {
            put(#number);
            #(#types::encode(#names, put);)*
            (#padding).for_each(|_| put(0));
        }));
        decodes.push(quote!(#case => {
            #(let #names = unsafe { #types::decode(next) };)*
            (#padding).for_each(|_| _ = next());
            #variant
        }));
        arrivals.push(quote!(#variant => { #(unsafe { #types::arrive(#names, _is_late) };)* }));
        lens.push(len);
        copies.extend(types);
    }
    let drops = drops();
    Ok(quote! {
        type Wire = Self;
        const WORDS: u32 = {
            let mut longest = 0;
            #(if #lens > longest { longest = #lens; })*
            longest
        };
        const COPY: bool = !#drops #(&& #copies::COPY)*;

        fn encode(&self, put: &mut impl FnMut(u32)) {
            match self { #(#encodes)* }
        }

        unsafe fn decode(next: &mut impl FnMut() -> u32) -> Self {
            match next() { #(#decodes)* }
        }

        unsafe fn arrive(&self, _is_late: bool) {
            match self { #(#arrivals)* }
        }
    })
}
