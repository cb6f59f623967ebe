//! The module `testing`.

mod api_server;
mod fixed_reader;
