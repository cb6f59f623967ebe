//! All I/O: requests to an API server with their deadlines and retries, and users' own [`Source`]s.

mod catalog;
mod custom;
mod delays;
mod discovery;
mod endpoint;
mod filter;
mod http;
mod line;
mod list;
mod preflight;
mod protobuf;
mod resend;
mod retry;
mod shard;
mod shared_get;
mod split;
#[cfg(any(test, fuzzing))]
pub(crate) mod split_checks;
mod survey;
mod target;
mod watch;

pub use custom::{Source, SourceEvent, SourceRequest, SourceStream, WatcherSource};
pub(crate) use delays::{Cooldown, Delays};
pub(crate) use discovery::{Search, Sighting, discover};
pub(crate) use endpoint::{Endpoint, SmallerPages};
pub(crate) use filter::ListFilter;
pub(crate) use http::{LONG, NoRetries, PROTOBUF, Patience};
pub(crate) use line::Line;
pub(crate) use protobuf::Encoder;
#[cfg(any(test, fuzzing))]
pub(crate) use protobuf::checks as protobuf_checks;
pub(crate) use protobuf::{Negotiation, value_if_unset};
pub(crate) use resend::{blames_request, send_with_retries};
pub(crate) use retry::{Pacer, Retries, Trouble, persist};
pub(crate) use shard::ShardSelector;
pub(crate) use shared_get::SharedGets;
pub(crate) use split::Raw;
pub(crate) use survey::Survey;
pub use target::Target;
pub(crate) use target::{Origin, Origins};
pub(crate) use watch::Watch;
