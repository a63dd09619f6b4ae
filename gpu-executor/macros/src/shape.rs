//! `#[shape]`, on a kernel's arguments.

use std::collections::BTreeSet;

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{BinOp, Error, Expr, FnArg, ItemFn, Pat, Token};

use crate::instances::name_of;

const INTEGERS: [&str; 10] = ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "usize", "isize"];
const ARITHMETIC: [&str; 5] = ["+", "-", "*", "/", "%"];
const CONDITIONS: [&str; 8] = ["<", "<=", ">", ">=", "==", "!=", "&&", "||"];
const METHODS: [&str; 4] = ["div_ceil", "next_multiple_of", "min", "max"];

/// The axes of each argument that the host passes, if it has declared any.
pub struct Shapes(Vec<Option<Vec<Expr>>>);

/// Takes the attributes off the function.
pub fn take(body: &mut ItemFn) -> syn::Result<Shapes> {
    let mut all = Vec::new();
    for input in &mut body.sig.inputs {
        let FnArg::Typed(input) = input else { continue };
        let own: Vec<_> =
            input.attrs.extract_if(.., |attribute| attribute.path().is_ident("shape")).collect();
        let has = |name| input.attrs.iter().any(|attribute| attribute.path().is_ident(name));
        match (&own[..], has("shared") || has("requests")) {
            ([], true) => {}
            ([], false) => all.push(None),
            ([only], false) => {
                let axes = only.parse_args_with(Punctuated::<Expr, Token![,]>::parse_terminated)?;
                if !(1..=4).contains(&axes.len()) {
                    return Err(Error::new_spanned(only, "a shape has one to four axes"));
                }
                all.push(Some(axes.into_iter().collect()));
            }
            ([.., last], _) => {
                return Err(Error::new_spanned(
                    last,
                    "only an argument from the host has a shape, and only one",
                ));
            }
        }
    }
    Ok(Shapes(all))
}

impl Shapes {
    /// All that is `passed` but the requests.
    pub fn arguments<'a, T>(&self, passed: &'a [T]) -> &'a [T] {
        &passed[passed.len() - self.0.len()..]
    }

    /// The items of a slice of `Declared`. `passed` are the arguments, each with its pattern.
    pub fn declare(&self, body: &ItemFn, passed: &[(Pat, TokenStream)]) -> syn::Result<Vec<TokenStream>> {
        let generics = body.sig.generics.params.iter().map(|parameter| name_of(parameter).clone()).collect();
        let (mut terms, mut declared) =
            (Terms { generics, used: Vec::new(), given: BTreeSet::new() }, Vec::new());
        let entry = |at: usize, kind: TokenStream| {
            let (argument, earlier) = (name(&passed[at].0), passed[..at].iter().map(|(_, kind)| kind));
            quote!(::gpu_executor::abi::shape::Declared {
                argument: #argument,
                offset: 0 #(+ <#earlier as ::gpu_executor::Message>::WORDS)*,
                kind: #kind,
            })
        };
        for (at, axes) in self.0.iter().enumerate() {
            let Some(axes) = axes else { continue };
            let (kind, axes) =
                (&passed[at].1, axes.iter().map(|axis| terms.axis(axis)).collect::<syn::Result<Vec<_>>>()?);
            let shaped = quote_spanned!(kind.span()=> <#kind as ::gpu_executor::abi::shape::Shaped>);
            let kind = quote!(::gpu_executor::abi::shape::Kind::Array {
                lengths: #shaped::lengths, is_flat: #shaped::IS_FLAT, axes: &[#(#axes),*],
            });
            declared.push(entry(at, kind));
        }
        for (at, (pattern, kind)) in passed.iter().enumerate() {
            if self.0[at].is_none() && terms.used.iter().any(|used| *used == name(pattern)) {
                if !INTEGERS.contains(&kind.to_string().as_str()) {
                    let message = format!(
                        "a shape names `{}`, so its type must be written as an integer's, such as `u32`",
                        name(pattern)
                    );
                    return Err(Error::new_spanned(kind, message));
                }
                terms.given.insert(name(pattern));
                let read = quote!(|words| unsafe { ::gpu_executor::abi::plain::<#kind>(words) as i128 });
                declared
                    .insert(0, entry(at, quote!(::gpu_executor::abi::shape::Kind::Integer { read: #read })));
            }
        }
        match terms.used.iter().find(|used| !terms.given.contains(&used.to_string())) {
            Some(unknown) => Err(Error::new_spanned(
                unknown,
                format!(
                    "nothing gives `{unknown}` a value: it must be a whole axis of some argument, or an integer argument"
                ),
            )),
            None => Ok(declared),
        }
    }
}

fn name(pattern: &Pat) -> String {
    match pattern {
        Pat::Ident(plain) => plain.ident.to_string(),
        other => other.to_token_stream().to_string(),
    }
}

struct Terms {
    generics: Vec<Ident>,
    used: Vec<Ident>,
    /// The names that are a whole axis.
    given: BTreeSet<String>,
}

impl Terms {
    /// A length, or a condition on the name that it starts with.
    fn axis(&mut self, axis: &Expr) -> syn::Result<TokenStream> {
        let is_condition =
            matches!(axis, Expr::Binary(binary) if CONDITIONS.contains(&operator(binary.op).as_str()));
        let mut length = axis;
        while is_condition && let Expr::Binary(binary) = length {
            length = &binary.left;
        }
        match self.name(length) {
            Some(name) => _ = self.given.insert(name.to_string()),
            None if is_condition => {
                return Err(Error::new_spanned(
                    axis,
                    "a bound starts with the name of its axis, as in `n <= N`",
                ));
            }
            None => {}
        }
        let length = match length {
            Expr::Infer(_) => quote!(::gpu_executor::abi::shape::Term::Any),
            _ => self.term(length)?,
        };
        let bound =
            if is_condition { self.term(axis)? } else { quote!(::gpu_executor::abi::shape::Term::Any) };
        let text = axis.to_token_stream().to_string();
        Ok(quote!(::gpu_executor::abi::shape::Axis { text: #text, length: #length, bound: #bound }))
    }

    /// Constants start with a capital.
    fn name<'a>(&self, term: &'a Expr) -> Option<&'a Ident> {
        let Expr::Path(path) = term else { return None };
        let is_own = |name: &&Ident| {
            !self.generics.contains(name) && !name.to_string().starts_with(char::is_uppercase)
        };
        path.path.get_ident().filter(is_own)
    }

    fn term(&mut self, term: &Expr) -> syn::Result<TokenStream> {
        let kind = quote!(::gpu_executor::abi::shape::Term);
        if let Some(name) = self.name(term) {
            self.used.push(name.clone());
            let name = name.to_string();
            return Ok(quote!(#kind::Name { name: #name }));
        }
        let (operator, left, right) = match term {
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => {
                return self.term(expr);
            }
            Expr::Lit(_) => return Ok(quote!(#kind::Constant { text: "", value: #term })),
            Expr::Path(_) => {
                let text = term.to_token_stream().to_string().replace(' ', "");
                return Ok(quote!(#kind::Constant { text: #text, value: #term as i128 }));
            }
            Expr::Binary(binary) => (operator(binary.op), &*binary.left, Some(&*binary.right)),
            Expr::MethodCall(call) if call.args.len() == 1 => {
                (call.method.to_string(), &*call.receiver, call.args.first())
            }
            _ => (String::new(), term, None),
        };
        let is_known = [&ARITHMETIC[..], &CONDITIONS, &METHODS].concat().contains(&operator.as_str());
        let Some(right) = right.filter(|_| is_known) else {
            let (signs, methods) = (ARITHMETIC.join(" "), METHODS.join("`, `"));
            return Err(Error::new_spanned(
                term,
                format!("a shape has names, constants, comparisons, `{signs}`, and `{methods}`"),
            ));
        };
        let (left, right) = (self.term(left)?, self.term(right)?);
        Ok(quote!(#kind::Binary { operator: #operator, left: &#left, right: &#right }))
    }
}

fn operator(operator: BinOp) -> String {
    operator.to_token_stream().to_string()
}
