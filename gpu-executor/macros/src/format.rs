//! `println!` and `panic!`: a template whose placeholders are in order, and a value for each.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, Ident, LitStr, Token, parse_quote};

/// More might not fit the log.
const MAX_PLACEHOLDERS: usize = 64;

pub struct Message {
    template: LitStr,
    arguments: Vec<(Option<Ident>, Expr)>,
}

impl Parse for Message {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        if input.is_empty() {
            return Ok(Self { template: parse_quote!(""), arguments: Vec::new() });
        }
        let template = input.parse()?;
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
        let argument = |input: ParseStream| {
            let is_named = input.peek(Ident) && input.peek2(Token![=]) && !input.peek2(Token![==]);
            let name = is_named.then(|| Ok::<_, Error>((input.parse()?, input.parse::<Token![=]>()?).0));
            Ok((name.transpose()?, input.parse()?))
        };
        let arguments = Punctuated::<_, Token![,]>::parse_terminated_with(input, argument)?;
        Ok(Self { template, arguments: arguments.into_iter().collect() })
    }
}

pub fn println(input: ParseStream) -> syn::Result<TokenStream> {
    let caller: Expr = input.parse()?;
    if matches!(caller, Expr::Lit(_)) {
        return Err(Error::new_spanned(caller, "say who prints first, as in `println!(warp, \"..\")`"));
    }
    input.parse::<Option<Token![,]>>()?;
    input.parse::<Message>()?.expand(quote!(::gpu_executor::abi::println), quote!(#caller,))
}

pub fn panic(input: ParseStream) -> syn::Result<TokenStream> {
    input.parse::<Message>()?.expand(quote!(::gpu_executor::abi::panic_with), quote!())
}

impl Message {
    fn expand(mut self, function: TokenStream, first: TokenStream) -> syn::Result<TokenStream> {
        let (source, span, given) = (self.template.value(), self.template.span(), self.arguments.len());
        let fail = |why: &str| Err(Error::new(span, why));
        let (mut template, mut used, mut next) = (String::new(), Vec::new(), 0);
        let mut rest = source.as_str();
        while let Some(at) = rest.find(['{', '}']) {
            template += &rest[..at];
            rest = &rest[at..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                template += &rest[..2];
                rest = &rest[2..];
                continue;
            }
            let Some((inside, after)) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) else {
                return fail("this brace has no partner: write `{{` or `}}` to print one");
            };
            let (name, spec) = inside.split_at(inside.find(':').unwrap_or(inside.len()));
            if spec.trim_start_matches(":$").contains('$') || spec.contains(".*") {
                return fail("a width or precision must be written in the template");
            }
            used.push(match name.parse() {
                Ok(index) => index,
                Err(_) if name.is_empty() => (next, next += 1).0,
                Err(_) => self.named(Ident::new(&syn::parse_str::<Ident>(name)?.to_string(), span)),
            });
            template += &format!("{{{spec}}}");
            rest = after;
        }
        template += rest;
        if next > given || used.iter().any(|&index| index >= self.arguments.len()) {
            return fail("the template names more values than it is given");
        }
        if let Some(index) = (0..given).find(|index| !used.contains(index)) {
            return Err(Error::new_spanned(&self.arguments[index].1, "the template does not use this value"));
        }
        if used.len() > MAX_PLACEHOLDERS {
            return fail("a message has at most 64 values");
        }

        let name = |index: usize| format_ident!("value{index}", span = Span::mixed_site());
        let (values, names) =
            (self.arguments.iter().map(|(_, value)| value), (0..self.arguments.len()).map(name));
        let used: Vec<_> = used.into_iter().map(name).collect();
        let checked = LitStr::new(&template, span);
        let sent = if used.is_empty() { template.replace("{{", "{").replace("}}", "}") } else { template };
        Ok(quote! {
            match (#(&(#values),)*) {
                (#(#names,)*) => {
                    // The compiler checks that each value can be formatted so.
                    if false {
                        let _ = ::core::format_args!(#checked, #(#used),*);
                    }
                    #function(#first #sent, &[#(::gpu_executor::abi::Printable::argument(#used)),*])
                }
            }
        })
    }

    /// The index of the argument of this name, which is a variable unless it was given.
    fn named(&mut self, name: Ident) -> usize {
        self.arguments.iter().position(|(given, _)| given.as_ref() == Some(&name)).unwrap_or_else(|| {
            self.arguments.push((Some(name.clone()), parse_quote!(#name)));
            self.arguments.len() - 1
        })
    }
}
