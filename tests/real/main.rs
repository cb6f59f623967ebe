//! Tests on a real kube-apiserver.

#[path = "../support/mod.rs"]
mod support;

mod apply;
mod cache;
mod client;
mod contract;
mod controller;
mod controller_runtime;
mod examples;
mod failover;
mod faults;
mod healing;
mod http2;
mod loops;
mod manager;
mod nginx;
mod protobuf;
mod replicas;
mod rig;
mod selectors;
mod testing;
mod tls;
mod webhook;
