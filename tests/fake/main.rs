//! Tests on the in-process API server.

#[path = "../support/mod.rs"]
mod support;

mod apply;
mod cache;
mod client;
mod controller;
mod environment;
mod faults;
mod healing;
mod manager;
mod metrics;
mod middlebox;
mod protobuf;
mod replicas;
mod rig;
mod simulation;
mod stored;
mod testing;
mod threads;
