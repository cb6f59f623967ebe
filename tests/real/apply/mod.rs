//! Apply-if-changed and change tracking.

mod differential;
mod objects;
mod samples;
mod tables;
