//! Holds the objects of one kind: packed, ordered and indexed.
//!
//! Nothing here does I/O or knows where an object came from.

pub(crate) mod decoded;
mod deleted;
mod edit;
mod entry;
mod gauge;
mod header;
mod heap;
mod index;
mod meta;
mod objects;
mod pack;
mod provenance;
mod queue;
mod scratch;
mod secret;
mod sent;
mod sent_of_entry;
mod skipped;
mod stub;
mod sweeps;
mod table;
#[cfg(test)]
mod tests;
mod unreadable;
mod version;

pub(crate) use deleted::Deleted;
pub(crate) use edit::{Delta, Edit, Exit};
pub(crate) use entry::{Entry, Packer, uid_hash};
pub(crate) use gauge::{Gauge, Memory, arc_size};
pub(crate) use header::{Header, TypePrefix};
pub(crate) use heap::Heap;
pub(crate) use index::{Extractor, IndexId, IndexTable, Values};
pub(crate) use objects::{NamespaceObjects, Objects, Totals};
pub(crate) use provenance::Provenance;
pub(crate) use queue::{Notice, Queue};
pub(crate) use sent::HiddenFields;
pub(crate) use sent::{MetaDigests, MetaField};
pub(crate) use skipped::Fingerprint;
pub(crate) use stub::StubForm;
pub(crate) use sweeps::Sweeps;
pub(crate) use table::Table;
pub(crate) use unreadable::Unreadable;
pub(crate) use version::Version;
