//! Keeps other crates from implementing the traits for arguments, so that those can change without
//! breaking anyone.

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;

pub trait Sealed {}

impl<T: Sealed + ?Sized> Sealed for &T {}
impl<T: Sealed> Sealed for Option<T> {}
impl Sealed for str {}
impl Sealed for String {}
impl Sealed for kube::core::Expression {}
impl Sealed for kube::core::Selector {}
impl Sealed for meta::LabelSelector {}

/// Declares the trait for an argument that is a parsed value or its text, owned or borrowed.
macro_rules! parsed_or_text {
    ($(#[$doc:meta])* $trait:ident::$method:ident -> $type:ident) => {
        $(#[$doc])*
        pub trait $trait: $crate::syntax::sealed::Sealed {
            /// Parses the text, or converts the value.
            ///
            /// # Errors
            ///
            /// It fails if the text or the value is not valid. The error says what is wrong.
            fn $method(self) -> Result<$type, <$type as std::str::FromStr>::Err>;
        }

        impl $crate::syntax::sealed::Sealed for $type {}

        $crate::syntax::sealed::parsed_or_text! {
            $trait::$method -> $type,
            [T: $trait + Clone] &T: |this| this.clone().$method();
            [] &str: |text| text.parse();
            [] String: |text| text.parse();
            [] $type: |this| Ok(this);
        }
    };
    (
        $trait:ident::$method:ident -> $type:ident,
        $([$($generics:tt)*] $from:ty: |$this:ident| $body:expr;)*
    ) => {$(
        impl<$($generics)*> $trait for $from {
            fn $method(self) -> Result<$type, <$type as std::str::FromStr>::Err> {
                let $this = self;
                $body
            }
        }
    )*};
}
pub(crate) use parsed_or_text;
