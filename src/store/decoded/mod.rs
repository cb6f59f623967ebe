//! Decoded objects, and how long they stay.
//!
//! An object stays decoded because it is used, and not because there is room:
//!
//! | how it was read | where it stays | bounded by |
//! | --- | --- | --- |
//! | once | the window, until the next few objects push it out | some tens of KB |
//! | again within a minute | the budget | 16 MiB, or what the user set |
//! | in a long list that repeats | with its view | the largest such list |
//! | under `storage: decoded` | with its view, for good | the memory limit |
//!
//! All but the last are released after a minute without a read.

mod budget;
mod clock;
mod list;
mod meter;
mod slots;
mod view;
mod views;

pub(crate) use budget::{Budget, DEFAULT_BUDGET};
pub(crate) use clock::{IDLE_TICKS, TICK};
pub(crate) use view::scan::Picked;
pub(crate) use view::{View, ViewKey};
pub(crate) use views::Views;
