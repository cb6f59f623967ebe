//! What readers of a kind may not have been shown, so that a write which would wipe it can be
//! refused.
//!
//! A write does not say where its object came from. So it is held against the stored object as each
//! of the kind's masks shows it.

mod guard;
mod history;
mod loss;
mod outcome;

pub(super) use self::history::{MaskHistory, mask_of};
pub(crate) use self::{
    guard::{Guard, has_masks},
    history::Handout,
    outcome::Verb,
};
