//! `#[task]`: a body as a state machine, and again with its awaits driven in place.

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{Error, Expr, FnArg, ItemFn, Pat, ReturnType, parse_quote};

pub fn expand(function: ItemFn) -> syn::Result<TokenStream> {
    let ItemFn { attrs, vis, mut sig, mut block } = function;
    if sig.asyncness.take().is_none() {
        return Err(Error::new_spanned(sig.fn_token, "a task must be an `async fn`"));
    }
    let output = match &sig.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, output) => output.to_token_stream(),
    };
    sig.output = parse_quote!(-> impl ::gpu_executor::Task<Output = #output>);

    // As in an `async fn`, the body owns every argument, and binds them in order so that drops agree.
    let (mut passed, mut names, mut bindings) = (Vec::new(), Vec::new(), Vec::new());
    for (index, input) in sig.inputs.iter_mut().enumerate() {
        let name = format_ident!("__argument{index}", span = Span::mixed_site());
        match input {
            FnArg::Receiver(receiver) => {
                let mutability = if receiver.reference.is_none() { receiver.mutability.take() } else { None };
                let this = Ident::new("__self", receiver.self_token.span);
                passed.push(receiver.self_token.to_token_stream());
                bindings.push(quote!(let #mutability #this = #name;));
                block = syn::parse2(rename_self(block.to_token_stream()))?;
            }
            FnArg::Typed(typed) => {
                let pattern = (*typed.pat).clone();
                // A plain name stays in the signature, for the documentation's sake.
                let outer = match &pattern {
                    Pat::Ident(plain) if plain.subpat.is_none() => plain.ident.clone(),
                    _ => name.clone(),
                };
                *typed.pat = parse_quote!(#outer);
                passed.push(outer.into_token_stream());
                bindings.push(quote!(#[allow(unused_mut)] let mut #name = #name; let #pattern = #name;));
            }
        }
        names.push(name);
    }

    let alone = Ident::new("__alone", Span::mixed_site());
    let mut straight = block.clone();
    Awaits(Some(&alone)).visit_block_mut(&mut straight);
    Awaits(None).visit_block_mut(&mut block);
    let (suspending, straight) = (&block.stmts, &straight.stmts);
    // An unreachable `return` states the type, so that `?` and coercions work as in a function.
    let typed = (!mentions_impl(output.clone())).then(|| {
        quote! {
            #[allow(unreachable_code, clippy::all)]
            if false {
                let output: #output = loop {};
                return output;
            }
        }
    });
    Ok(quote! {
        #(#attrs)*
        #vis #sig {
            #[allow(unused_imports)]
            use ::gpu_executor::{GpuFloat as _, abi::AwaitAnyFuture as _, abi::MarkAnyFuture as _};
            let forms = ::gpu_executor::abi::Forms::new(
                (#(#passed,)*),
                |(#(#names,)*)| async move { #typed #(#bindings)* #(#suspending)* },
                // Whatever there is to say of this body is said of the first.
                #[allow(warnings)]
                |(#(#names,)*), #alone| async move { #typed #(#bindings)* #(#straight)* },
            );
            // SAFETY: the first closure is an `async` block and no more.
            unsafe { forms.into_task() }
        }
    })
}

/// Rewrites the awaits at the body's own level: in place, if it has the proof for that, and otherwise with a mark.
/// Those in closures, async blocks and macros stay.
struct Awaits<'a>(Option<&'a Ident>);

impl VisitMut for Awaits<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if matches!(expr, Expr::Async(_) | Expr::Closure(_)) {
            return;
        }
        visit_mut::visit_expr_mut(self, expr);
        if let Expr::Await(awaited) = expr {
            let (future, span) = (&awaited.base, awaited.await_token.span);
            *expr = Expr::Verbatim(match self.0 {
                Some(alone) => quote_spanned!(span=> ::gpu_executor::abi::InPlace(#future).wait(#alone)),
                None => quote_spanned!(span=> ::gpu_executor::abi::Marked(#future).future().await),
            });
        }
    }

    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}

/// A closure cannot have a parameter named `self`. Paths that start with `self::` stay.
fn rename_self(tokens: TokenStream) -> TokenStream {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let starts_path =
        |index: usize| matches!(tokens.get(index + 1), Some(TokenTree::Punct(p)) if p.as_char() == ':');
    let rename = |(index, token): (usize, &TokenTree)| match token {
        TokenTree::Ident(name) if name == "self" && !starts_path(index) => {
            Ident::new("__self", name.span()).into()
        }
        TokenTree::Group(group) => {
            let mut renamed = Group::new(group.delimiter(), rename_self(group.stream()));
            renamed.set_span(group.span());
            renamed.into()
        }
        other => other.clone(),
    };
    tokens.iter().enumerate().map(rename).collect()
}

fn mentions_impl(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => name == "impl",
        TokenTree::Group(group) => mentions_impl(group.stream()),
        _ => false,
    })
}
