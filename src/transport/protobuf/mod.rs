//! Reads Kubernetes' protobuf, and hands on the JSON that the server would have sent in its place.
//!
//! [`frames`] cuts a response into objects, and [`transcode`] writes each as JSON by the generated
//! [`table`]. Whatever cannot be turned into exactly that JSON is [`Unfit`]: nothing of it is handed
//! on, and the kind's [`Negotiation`] has the request made again in JSON.

#[cfg(any(test, fuzzing))]
pub(crate) mod checks;
mod encode;
mod frames;
mod kind;
mod negotiation;
mod paths;
mod reader;
mod scalars;
mod schema;
#[rustfmt::skip]
mod table;
#[cfg(test)]
mod tests;
mod text;
mod transcode;
mod wire;

pub(crate) use encode::Encoder;
pub(crate) use negotiation::Negotiation;
pub(super) use negotiation::Offer;
pub(crate) use paths::value_if_unset;
pub(super) use reader::{Events, Items};

/// The most bytes of JSON in a `Status`.
const MAX_STATUS: usize = 1 << 20;

/// Why protobuf was not turned into JSON. It never quotes an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
enum Unfit {
    #[error("the server sent a field with the unknown number {0}")]
    UnknownField(u32),
    #[error("the server sent another kind than was asked for")]
    OtherKind,
    #[error("the server's protobuf is not as Kubernetes writes it")]
    Malformed,
    #[error("an object is nested too deeply")]
    TooDeep,
    #[error(
        "an object is over the size limit, or the answer is not the protobuf that it claims to be"
    )]
    TooLarge,
    #[error("the JSON depends on the server's version, which is not known")]
    ReleaseUnknown,
    #[error("the server is of a version that may write an empty field in another way")]
    ReleaseTooOld,
    #[error("the server refused the request for protobuf")]
    Refused,
}
