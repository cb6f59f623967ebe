//! Which feed may write each namespace of a kind.

mod floors;
mod routes;

pub(crate) use floors::VersionFloors;
pub(crate) use routes::{Assignment, Route, Routes, Slot};
