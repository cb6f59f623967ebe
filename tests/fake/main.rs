//! Tests on the in-process API server.

#[path = "../support/mod.rs"]
mod support;

mod api_server;
mod controller;
mod faults;
mod metrics;
mod simulation;
mod controller;
mod cache;
