//! What differs between a kernel with roles and a plain one.

use proc_macro2::TokenStream;

pub struct Parts {
    /// The tuple of the host's arguments, and the handle's other type parameter.
    pub arguments: TokenStream,
    pub mode: TokenStream,
    /// All that a launch passes.
    pub message: TokenStream,
    /// The same one by one, each with its pattern.
    pub passed: Vec<(syn::Pat, TokenStream)>,
    /// The `#[shared]` parameters, likewise.
    pub shared: Vec<(String, syn::Type)>,
    /// The parameters and result of `__run`, and what that passes to `__body`.
    pub run: TokenStream,
    pub call: TokenStream,
    /// The function that takes a launch's words and `__run`.
    pub enter: TokenStream,
    pub has_roles: bool,
}

pub fn take_attribute(input: &mut syn::PatType, name: &str) -> bool {
    input.attrs.extract_if(.., |attribute| attribute.path().is_ident(name)).count() > 0
}
