//! Holds the objects of one kind: packed, ordered, indexed and, for some, decoded.
//!
//! Nothing here does I/O or knows where an object came from.

mod entry;
mod header;
mod index;
mod meta;
mod objects;
mod pack;
mod queue;
mod secret;
mod table;
#[cfg(test)]
mod tests;
mod version;

pub(crate) use entry::{Entry, Gauge, ObjectKey, Packer, Provenance, arc_size, uid_hash};
pub(crate) use header::{Header, TypePrefix};
pub(crate) use index::{Extractor, IndexTable};
pub(crate) use objects::{Objects, Totals};
pub(crate) use queue::{Delta, Queue};
pub(crate) use table::{Edit, Exit, Table};
pub(crate) use version::Version;
