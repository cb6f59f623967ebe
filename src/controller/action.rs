//! Finds the delay of an [`Action`], for which kube-runtime has no method.

use std::time::Duration;

use super::Action;

/// The delay to use if an action's own cannot be read. It is better to reconcile at the wrong time
/// than never.
const UNKNOWN: Duration = Duration::from_secs(60);

/// Returns the action's delay, or `None` if the action is to wait for a change.
///
/// The `Debug` text of an action gives a candidate, which counts only if an action made from it
/// equals the original. So a change of that text cannot lead to a wrong delay in silence.
pub(super) fn requeue_after(action: &Action) -> Option<Duration> {
    if *action == Action::await_change() {
        return None;
    }
    let text = format!("{action:?}");
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '.');
    let mut candidates = words.filter_map(duration);
    let found = candidates.find(|delay| *action == Action::requeue(*delay));
    if found.is_none() {
        tracing::error!(
            ?action,
            "cannot tell the delay of an action from this version of kube-runtime; requeuing \
             after a minute"
        );
    }
    Some(found.unwrap_or(UNKNOWN))
}

/// Reads what `Debug` writes for a `Duration`, such as `1.5s` or `250µs`.
fn duration(word: &str) -> Option<Duration> {
    let (number, unit) = word.split_at(word.find(char::is_alphabetic)?);
    let places = match unit {
        "s" => 9,
        "ms" => 6,
        "µs" => 3,
        "ns" => 0,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let nanos: u128 = format!("{whole}{fraction:0<places$}").parse().ok()?;
    let seconds = u64::try_from(nanos / 1_000_000_000).ok()?;
    Some(Duration::new(seconds, (nanos % 1_000_000_000) as u32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_delay_is_found_exactly() {
        assert_eq!(requeue_after(&Action::await_change()), None);
        let mut rng = fastrand::Rng::with_seed(1);
        let random = (0..5000).map(|_| Duration::from_nanos(rng.u64(..) >> rng.u32(..64)));
        let round = (0..20).map(|power| Duration::from_nanos(10_u64.pow(power)));
        for delay in random.chain(round).chain([Duration::ZERO, Duration::MAX]) {
            assert_eq!(requeue_after(&Action::requeue(delay)), Some(delay));
        }
    }
}
