//! Lengths of time, as people write them in flags and files.

use std::{fmt, str::FromStr, time::Duration};

use super::selector::syntax::excerpt;

const UNITS: [(&str, u64); 4] = [("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

/// The longest period is a century, which can be added to any `Instant` without overflow.
const MAX_MILLIS: u64 = 100 * 365 * 24 * UNITS[0].1;

/// More hours than this may not fit a `Duration`, at which kube 4.2 panics.
const MOST_UNITS: f64 = 5e15;

/// A length of time such as `90s`, `10m`, `1h30m`, `1.5h` or `250ms`. `0`, the default, is off.
///
/// It counts whole milliseconds, rounded up, and at most a century.
///
/// ```
/// # use std::time::Duration;
/// let period: kube_cache::Period = "90s".parse()?;
/// assert_eq!(period.duration(), Some(Duration::from_secs(90)));
/// assert_eq!(period.to_string(), "1m30s");
/// # Ok::<(), kube_cache::PeriodError>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Period {
    millis: u64,
}

/// A text that is not a [`Period`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a period: {reason}")]
pub struct PeriodError {
    text: String,
    reason: &'static str,
}

impl Period {
    /// The period that turns something off. It is written `0`.
    pub const OFF: Self = Self { millis: 0 };

    /// The length of time, or `None` if it is off.
    pub fn duration(self) -> Option<Duration> {
        (self != Self::OFF).then(|| Duration::from_millis(self.millis))
    }
}

impl From<Duration> for Period {
    fn from(duration: Duration) -> Self {
        let millis = duration.as_nanos().div_ceil(1_000_000);
        let millis = millis.min(MAX_MILLIS.into()) as u64;
        Self { millis }
    }
}

impl FromStr for Period {
    type Err = PeriodError;

    fn from_str(text: &str) -> Result<Self, PeriodError> {
        let refuse = |reason| PeriodError {
            text: excerpt(text),
            reason,
        };
        // kube also takes an empty text, and a sign. Version 4.2 panics at a minus further on.
        let text = Some(text.trim()).filter(|text| {
            text.starts_with(|c: char| c.is_ascii_digit() || c == '.') && !text.contains('-')
        });
        let duration = text.and_then(|text| {
            let numbers = text.split(char::is_alphabetic).flat_map(str::parse::<f64>);
            match numbers.sum::<f64>() > MOST_UNITS {
                true => Some(Duration::MAX),
                false => text
                    .parse::<kube::core::Duration>()
                    .ok()
                    .map(Duration::from),
            }
        });
        match duration {
            None => Err(refuse(
                "write it like 90s, 10m or 1h30m (in h, m, s or ms), or 0 for off",
            )),
            Some(duration) if duration.as_millis() > MAX_MILLIS.into() => {
                Err(refuse("it is longer than a century"))
            }
            Some(duration) => Ok(duration.into()),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::OFF {
            return f.write_str("0");
        }
        let mut rest = self.millis;
        for (unit, scale) in UNITS {
            if rest >= scale {
                write!(f, "{}{unit}", rest / scale)?;
            }
            rest %= scale;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_and_prints() {
        for (text, millis, printed) in [
            ("0", 0, "0"),
            ("0s", 0, "0"),
            (" 90s\n", 90_000, "1m30s"),
            ("1h30m", 5_400_000, "1h30m"),
            ("1.1h", 3_960_000, "1h6m"),
            ("1m5ms", 60_005, "1m5ms"),
            (".0001s", 1, "1ms"),
        ] {
            assert_eq!(text.parse(), Ok(Period { millis }), "{text}");
            assert_eq!(Period { millis }.to_string(), printed);
        }
        assert_eq!(Period::OFF.duration(), None);
        assert_eq!(Period::from(Duration::from_nanos(1)).millis, 1);
        assert_eq!(Period::from(Duration::MAX).millis, MAX_MILLIS);
    }

    #[test]
    fn refuses_what_is_unclear() {
        for text in [
            "", "10", "1h30", "-1s", "+1s", "s", ".s", "1d", "1M", "1 s", "1.2.3s", "1é", "876001h",
        ] {
            assert!(text.parse::<Period>().is_err(), "{text:?}");
        }
        for text in [
            "1h-5m",
            "99999999999999999999m",
            &"4000000000000000h".repeat(2),
        ] {
            assert!(text.parse::<Period>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn what_parses_after_mutation_prints_as_itself() {
        let mutants = crate::mutation::mutants(&["1h30m", "2.5s", "999ms"], 5_000);
        let periods: Vec<Period> = mutants.filter_map(|text| text.parse().ok()).collect();
        assert!(periods.len() > 100);
        for period in periods {
            assert_eq!(period.to_string().parse(), Ok(period));
        }
    }
}
