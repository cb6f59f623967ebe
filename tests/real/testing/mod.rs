//! The module `real_server`, and the harness on it.

mod binaries;
mod harness;
