//! Holds a commit open from inside an index function.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::api::core::v1::ConfigMap;
use kube_cache::Index;
use parking_lot::{Condvar, Mutex};

use super::until;
use crate::support::objects::value_of;

/// The value at which the index function stops.
pub const HELD: &str = "held";

/// It opens when it is dropped, so also when a test fails.
#[derive(Default)]
pub struct Gate(Arc<Shared>);

#[derive(Default)]
struct Shared {
    is_reached: AtomicBool,
    is_open: Mutex<bool>,
    opened: Condvar,
}

impl Gate {
    /// An index by value, whose function blocks on an object with the value [`HELD`].
    pub fn index(&self) -> Index {
        let gate = self.0.clone();
        Index::function(move |object: &ConfigMap| {
            if value_of(object) == HELD {
                gate.is_reached.store(true, Ordering::SeqCst);
                let mut is_open = gate.is_open.lock();
                gate.opened.wait_while(&mut is_open, |is_open| !*is_open);
            }
            [value_of(object).to_owned()]
        })
    }

    pub fn wait_until_reached(&self) {
        until("a commit reaches the gate", || {
            self.0.is_reached.load(Ordering::SeqCst)
        });
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        *self.0.is_open.lock() = true;
        self.0.opened.notify_all();
    }
}
