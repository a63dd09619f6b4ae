//! What a role can take possession of.

/// An argument that only this crate can make.
pub struct Private(pub(crate) ());

#[diagnostic::on_unimplemented(
    message = "a `{G}` cannot take `{Self}`",
    note = "was it declared for the other kind of role?"
)]
pub trait Shares<G> {
    type Taken;

    fn take(self, _: Private) -> Self::Taken;
}
