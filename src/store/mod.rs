//! Holds the objects of one kind: packed, ordered, indexed and, for some, decoded.
//!
//! Nothing here does I/O or knows where an object came from.

mod budget;
mod entry;
mod header;
mod index;
mod meter;
mod objects;
mod pack;
mod queue;
mod roster;
mod secret;
mod table;
mod tags;
#[cfg(test)]
mod tests;
mod version;
mod view;

pub(crate) use budget::Budget;
pub(crate) use entry::{Entry, Form, Gauge, Key, Packer, uid_hash};
pub(crate) use header::{Header, TypePrefix};
pub(crate) use index::{Extractor, IndexTable};
pub(crate) use objects::{Objects, Totals};
pub(crate) use queue::{Change, Queue};
pub(crate) use table::{Edit, Exit, Table};
pub(crate) use version::Version;
pub(crate) use view::{Access, Unreadable, View, ViewKey, Views};
