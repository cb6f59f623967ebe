//! Tests on the in-process API server.

#[path = "../support/mod.rs"]
mod support;

mod api_server;
mod faults;
mod simulation;
mod controller;
