//! Where objects come from: the API server, or a user's own [`Source`]. All read I/O is here.

mod custom;
mod discovery;
mod endpoint;
mod http;
mod limits;
mod preflight;
mod split;
#[cfg(any(test, fuzzing))]
pub(crate) mod split_checks;
mod target;

pub use custom::{Source, SourceEvent, SourceRequest, SourceStream, WatcherSource};
pub(crate) use discovery::discover;
pub(crate) use endpoint::{Endpoint, Line, ListFilter, Watch};
pub use limits::Limits;
pub(crate) use split::Raw;
pub use target::Target;
pub(crate) use target::{Origin, Origins};
