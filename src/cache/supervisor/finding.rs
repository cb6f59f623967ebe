//! What a background search has found out about a kind.

use std::sync::Arc;

use crate::{
    informer::{Informer, Vanished},
    syntax::kind::ServedKind,
};

/// A kind that the server now serves differently from what the plan assumes.
pub(in crate::cache) struct Finding {
    /// Others of the same kind go by what their own feeds see.
    pub(in crate::cache) informer: Arc<Informer>,
    /// The kind as the plan had it when the server was asked.
    pub(in crate::cache) was: Option<ServedKind>,
    pub(in crate::cache) is: Option<ServedKind>,
    pub(in crate::cache) vanished: Option<Vanished>,
}
