//! The options of `#[kernel]`, which list a generic kernel's instances.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, GenericParam, ItemFn, Meta, Token, Type};

/// Each takes seconds to compile.
const MAX_INSTANCES: usize = 1024;

#[derive(Clone)]
pub struct Instance {
    /// That of its entry point.
    pub name: String,
    /// One for each generic parameter.
    pub arguments: Vec<TokenStream>,
    pub warp_registers: Option<Expr>,
}

pub fn name_of(parameter: &GenericParam) -> &Ident {
    match parameter {
        GenericParam::Type(parameter) => &parameter.ident,
        GenericParam::Const(parameter) => &parameter.ident,
        GenericParam::Lifetime(parameter) => &parameter.lifetime.ident,
    }
}

/// Those of these `options`, and of each further `#[kernel]`, which it takes off the function.
pub fn take(options: TokenStream, body: &mut ItemFn) -> syn::Result<Vec<Instance>> {
    if let Some(lifetime) = body.sig.generics.lifetimes().next() {
        return Err(Error::new_spanned(lifetime, "a kernel is generic only over types and constants"));
    }
    let is_kernel = |path: &syn::Path| path.segments.last().is_some_and(|last| last.ident == "kernel");
    let further = body.attrs.extract_if(.., |attribute| is_kernel(attribute.path())).map(|attribute| {
        match attribute.meta {
            Meta::List(list) => list.tokens,
            _ => TokenStream::new(),
        }
    });
    let mut instances = Vec::<Instance>::new();
    for options in [options].into_iter().chain(further).collect::<Vec<_>>() {
        for instance in listed(options.clone(), body, MAX_INSTANCES - instances.len())? {
            if instances.iter().any(|other| other.name == instance.name) {
                return Err(Error::new_spanned(options, format!("`{}` is listed twice", instance.name)));
            }
            instances.push(instance);
        }
    }
    Ok(instances)
}

/// Every combination of the values in one attribute.
fn listed(options: TokenStream, body: &ItemFn, room: usize) -> syn::Result<Vec<Instance>> {
    let parameters = &body.sig.generics.params;
    let (mut lists, mut warp_registers) = (vec![None; parameters.len()], None);
    syn::meta::parser(|option| {
        let is_repeated = if option.path.is_ident("warp_registers") {
            warp_registers.replace(option.value()?.parse()?).is_some()
        } else if let Some(at) =
            parameters.iter().position(|parameter| option.path.is_ident(name_of(parameter)))
        {
            lists[at].replace(values(option.value()?, &parameters[at])?).is_some()
        } else {
            return Err(option.error(
                "expected `warp_registers = N`, or a generic parameter and its values: `T = [f16, f32]`",
            ));
        };
        if is_repeated { Err(option.error("this is given twice")) } else { Ok(()) }
    })
    .parse2(options)?;

    let mut instances =
        vec![Instance { name: body.sig.ident.to_string(), arguments: Vec::new(), warp_registers }];
    for (parameter, list) in parameters.iter().zip(lists) {
        let name = name_of(parameter);
        let Some(list) = list.filter(|list| !list.is_empty()) else {
            let message = format!(
                "list the values of `{name}` that are to be compiled, as in `#[kernel({name} = [a, b])]`"
            );
            return Err(Error::new_spanned(name, message));
        };
        if instances.len() * list.len() > room {
            return Err(Error::new_spanned(name, format!("a kernel has at most {MAX_INSTANCES} instances")));
        }
        let longer =
            |instance: &Instance, value| instance.with(instance.earlier(parameters, value).unwrap_or(value));
        instances =
            instances.iter().flat_map(|instance| list.iter().map(|value| longer(instance, value))).collect();
    }
    Ok(instances)
}

/// One value, or several in square brackets.
fn values(input: ParseStream, parameter: &GenericParam) -> syn::Result<Vec<TokenStream>> {
    let value: fn(ParseStream) -> syn::Result<TokenStream> = match parameter {
        GenericParam::Type(_) => |input| input.parse().map(Type::into_token_stream),
        _ => |input| input.parse().map(|value: Expr| quote!({ #value })),
    };
    if !input.peek(syn::token::Bracket) {
        return Ok(vec![value(input)?]);
    }
    let list;
    syn::bracketed!(list in input);
    Ok(Punctuated::<_, Token![,]>::parse_terminated_with(&list, value)?.into_iter().collect())
}

impl Instance {
    /// What it has for the parameter that `value` names, if that is one of those so far.
    fn earlier(
        &self,
        parameters: &Punctuated<GenericParam, Token![,]>,
        value: &TokenStream,
    ) -> Option<&TokenStream> {
        let text = value.to_string();
        let mut so_far = parameters.iter().zip(&self.arguments);
        so_far
            .find(|(parameter, _)| name_of(parameter) == text.trim_matches(['{', ' ', '}']))
            .map(|(_, own)| own)
    }

    fn with(&self, value: &TokenStream) -> Self {
        let text = value.to_string().replace('-', " minus ");
        let words =
            text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut longer = self.clone();
        longer.name.extend(words.flat_map(|word| ["_", word]));
        longer.arguments.push(value.clone());
        longer
    }
}
