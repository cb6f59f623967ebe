//! The forms in which a read takes a namespace.

use crate::syntax::sealed::Sealed;

/// The namespace of a read: `"team-a"`, `&object.namespace()`, `&meta.namespace`, or `None` for a
/// cluster-scoped kind.
///
/// An `Option<String>` is passed by reference. If it were also taken by value, the compiler could
/// not tell the type of a bare `None`.
pub trait AsNamespace: Sealed {
    /// The namespace, if there is one.
    fn as_namespace(&self) -> Option<&str>;
}

macro_rules! as_namespace {
    ($($type:ty: |$this:ident| $namespace:expr;)*) => {$(
        impl AsNamespace for $type {
            #[inline]
            fn as_namespace(&self) -> Option<&str> {
                let $this = self;
                $namespace
            }
        }
    )*};
}

as_namespace! {
    &str: |name| Some(name);
    &String: |name| Some(name);
    String: |name| Some(name);
    Option<&str>: |name| *name;
    &Option<String>: |name| name.as_deref();
}

/// What [`Query::namespace`](crate::Query::namespace) takes: each form of [`AsNamespace`], and an
/// `Option<String>` such as an object's `namespace()`.
pub trait IntoNamespace: Sealed {
    /// The namespace, or an empty string if there is none.
    fn into_namespace(self) -> String;
}

impl<T: AsNamespace> IntoNamespace for T {
    fn into_namespace(self) -> String {
        self.as_namespace().unwrap_or_default().to_owned()
    }
}

impl IntoNamespace for Option<String> {
    fn into_namespace(self) -> String {
        self.unwrap_or_default()
    }
}

impl IntoNamespace for Option<&String> {
    fn into_namespace(self) -> String {
        self.cloned().unwrap_or_default()
    }
}
