//! Apply-if-changed and change tracking.

mod adoption;
mod applier;
mod clients;
mod custom_resources;
mod differential;
mod dropped;
mod elements;
mod histories;
mod ignored;
mod inspect;
mod lost_answers;
mod objects;
mod openapi;
mod operators;
mod preconditions;
mod prune;
mod samples;
mod tables;
mod take_over;
mod tracker;
mod trial;
mod webhook;
