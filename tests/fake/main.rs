//! Tests on the in-process API server.

#[path = "../support/mod.rs"]
mod support;

mod api_server;
mod cache;
mod client;
mod controller;
mod environment;
mod faults;
mod fixed_reader;
mod healing;
mod metrics;
mod middlebox;
mod partial;
mod protobuf;
mod replicas;
mod simulation;
mod threads;
mod writes;
