//! The cache, end to end.

mod answers;
mod lists;
mod nested_config;
mod offline_plan;
mod own_writes;
mod ownership;
mod patterns;
mod rights;
mod scopes;
mod shapes;
mod sources;
mod tenants;
mod views;
mod writes;

use crate::rig::Site;
