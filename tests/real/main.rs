//! Tests on a real kube-apiserver.

#[path = "../support/mod.rs"]
mod support;

mod apply;
mod binaries;
mod cache;
mod client;
mod contract;
mod controller;
mod controller_runtime;
mod copier;
mod faults;
mod harness;
mod healing;
mod http2;
mod inspect;
mod nested_config;
mod operator;
mod protobuf;
mod replicas;
mod selectors;
mod tls;
mod webhook;
