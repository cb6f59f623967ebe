//! Random faults on single requests.

use std::time::Duration;

use fastrand::Rng;
use kube_cache::testing::{ApiServer, Fault};

/// Spoils `percent` of the requests that no earlier interceptor takes. Unless `silent` is set, only
/// in ways that a client notices at once.
pub fn set(server: &ApiServer, rng: &mut Rng, percent: u8, silent: bool) {
    let mut rng = rng.fork();
    server.intercept(move |request| {
        if rng.u8(..100) >= percent {
            return None;
        }
        let is_later_page = request.parameter("continue").is_some();
        let code = rng.choice([401, 403, 429, 500, 503, 504]).unwrap();
        let (bytes, millis) = rng
            .choice([(50, 100), (500, 3000), (3000, 40_000)])
            .unwrap();
        let (byte, time) = (rng.usize(..bytes), Duration::from_millis(rng.u64(..millis)));
        Some(match rng.u8(..if silent { 14 } else { 8 }) {
            0 if is_later_page => Fault::status(410),
            0 | 1 => Fault::status(code),
            2 => Fault::plain_text(code),
            3 => Fault::status(429).retry_after(rng.u32(..10)),
            4 => Fault::unreachable(),
            5 | 6 => Fault::cut_after(byte),
            7 => Fault::split_every(rng.usize(20..200)),
            8 => Fault::stall_after(byte),
            9 => Fault::hang(),
            10 => Fault::delay(time),
            _ => Fault::lag(time / 8),
        })
    });
}
