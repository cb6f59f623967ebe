//! Apply-if-changed and change tracking.

mod applier;
mod differential;
mod ignored;
mod inspect;
mod objects;
mod rig;
mod samples;
mod tables;
mod tracker;
