//! The values that a kernel can print.

use gpu_executor_abi::text::{Argument, BOOL, CHAR, F32, F64, SIGNED, UNSIGNED};
use half::{bf16, f16};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be printed from a kernel",
    note = "print numbers, `bool`, `char` and `&str`; for `Lanes`, broadcast one lane's value"
)]
/// What a template's argument can be.
pub trait Printable {
    /// The value as it travels.
    fn argument(&self) -> Argument<'_>;
}

macro_rules! numbers {
    ($($($type:ty)*: $kind:expr, $value:ident => $bits:expr;)*) => {$($(
        impl Printable for $type {
            #[inline]
            fn argument(&self) -> Argument<'_> {
                let $value = *self;
                Argument::Number($kind, $bits)
            }
        }
    )*)*};
}

numbers! {
    bool: BOOL, value => value.into();
    char: CHAR, value => value.into();
    f32: F32, value => value.to_bits().into();
    f16 bf16: F32, value => crate::Float::widen(value).to_bits().into();
    f64: F64, value => value.to_bits();
    u8 u16 u32: UNSIGNED, value => value.into();
    u64: UNSIGNED, value => value;
    usize: UNSIGNED, value => value as u64;
    i8 i16 i32 i64 isize: SIGNED + size_of::<Self>() as u32, value => value as u64;
}

impl Printable for str {
    #[inline]
    fn argument(&self) -> Argument<'_> {
        Argument::Text(self)
    }
}

impl<T: Printable + ?Sized> Printable for &T {
    #[inline]
    fn argument(&self) -> Argument<'_> {
        T::argument(self)
    }
}

#[cfg(test)]
mod tests {
    use std::format;
    use std::vec::Vec;

    use gpu_executor_abi::render::message;
    use gpu_executor_abi::text;

    use super::Printable;

    macro_rules! same_as_std {
        ($($value:expr => $($template:literal)*;)*) => {$($(
            let mut words = Vec::new();
            text::write($template, &[$value.argument()], &mut |word| words.push(word));
            assert_eq!(message(&mut words.into_iter()), format!($template, $value), $template, $value);
        )*)*};
    }

    #[test]
    fn values_are_formatted_as_std_does() {
        same_as_std! {
            42u32 => "{}" "{{{}}}" "{:5}|" "{:<5}|" "{:é^7}" "{:+}" "{:#06x}" "{:X}" "{:#b}" "{:o}" "{:?}" "{:e}" "{:#x?}";
            -42i16 => "{}" "{:06}" "{:x}" "{:#b}" "{:>+6}";
            u64::MAX => "{}" "{:x}";
            i64::MIN => "{}" "{:x}";
            0.1f32 => "{}" "{:?}" "{:.9}" "{:+08.2}" "{:e}" "{:.2E}" "{:*<8}";
            -1e21f64 => "{}" "{:?}" "{:010.1e}";
            f32::NAN => "{}" "{:+5}";
            true => "{}" "{:6}|" "{:>6?}";
            'é' => "{}" "{:?}" "{:3}|";
            "a \"text\"" => "{}" "{:?}" "{:>12}" "{:.3}" "{:12?}|";
        }
    }

    #[test]
    fn a_record_that_is_cut_short_gives_its_start() {
        let mut words = Vec::new();
        text::write("{} and {}", &[1.argument(), 2.argument()], &mut |word| words.push(word));
        words.pop();
        assert_eq!(message(&mut words.into_iter()), "1 and ");
    }
}
