//! Kubernetes quantities, by value.

use serde_json::Value;

/// A quantity in billionths, which is all the precision that the server keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Quantity(i128);

impl Quantity {
    /// `None` for what is no quantity, or is beyond about 10²⁹.
    pub(crate) fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => Self::parse(text),
            Value::Number(number) => Self::parse(&number.to_string()),
            _ => None,
        }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let text = text.strip_prefix(['-', '+']).unwrap_or(text);
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = text.split_at(end.unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = [whole, fraction].concat().parse().ok()?;

        let (factor, exponent) = scale(suffix)?;
        let digits = digits.checked_mul(factor)?;
        let exponent = i64::from(exponent) + 9 - i64::try_from(fraction.len()).ok()?;
        let power = u32::try_from(exponent.unsigned_abs()).ok();
        let nanos = match power.and_then(|power| 10u128.checked_pow(power)) {
            Some(power) if exponent >= 0 => digits.checked_mul(power)?,
            Some(power) => digits.div_ceil(power),
            None if exponent < 0 || digits == 0 => digits.min(1),
            None => return None,
        };
        Some(Self(sign * i128::try_from(nanos).ok()?))
    }

    /// Rounded away from zero to thousandths, as the server does in lists of resources.
    pub(crate) fn in_thousandths(self) -> Option<Self> {
        const MILLI: u128 = 1_000_000;
        let size = self.0.unsigned_abs().checked_next_multiple_of(MILLI)?;
        Some(Self(self.0.signum() * i128::try_from(size).ok()?))
    }

    /// Rounded up. It is `None` if the quantity is negative, or more than a program can allocate.
    pub(crate) fn bytes(self) -> Option<usize> {
        let bytes = u128::try_from(self.0).ok()?.div_ceil(1_000_000_000);
        isize::try_from(bytes).ok().map(isize::cast_unsigned)
    }
}

/// A suffix as a factor and a power of ten.
fn scale(suffix: &str) -> Option<(u128, i32)> {
    const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some((_, steps)) = BINARY.into_iter().zip(0..).find(|(s, _)| *s == suffix) {
        return Some((1024u128.pow(steps), 0));
    }
    if let Some((_, steps)) = DECIMAL.into_iter().zip(-3..).find(|(s, _)| *s == suffix) {
        return Some((1, 3 * steps));
    }
    Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spellings_have_their_value() {
        const ONE: i128 = 1_000_000_000;
        for (text, nanos) in [
            (json!("0"), 0),
            (json!("0e999"), 0),
            (json!(" +1 "), ONE),
            (json!("1."), ONE),
            (json!(".5"), ONE / 2),
            (json!(0.5), ONE / 2),
            (json!("500m"), ONE / 2),
            (json!(-2), -2 * ONE),
            (json!("1.5Gi"), 1_610_612_736 * ONE),
            (json!("12e6"), 12_000_000 * ONE),
            (json!("12E-3"), 12_000_000),
            (json!("1E"), ONE.pow(3)),
            (json!("1Ei"), (1 << 60) * ONE),
            (json!("3u"), 3_000),
            (json!("0.1n"), 1),
            (json!("-1e-999"), -1),
        ] {
            assert_eq!(Quantity::of(&text), Some(Quantity(nanos)), "{text}");
        }
    }

    #[test]
    fn other_texts_are_refused() {
        for text in [
            "", ".", "-", "Gi", "1K", "1gi", "1GB", "1 Gi", "1.2.3", "--1", "1e", "1e1.5", "1e99",
        ] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }

    #[test]
    fn thousandths_round_away_from_zero() {
        for (text, rounded) in [("100u", "1m"), ("-1.0001", "-1001m"), ("2", "2")] {
            let quantity = Quantity::parse(text).unwrap();
            assert_eq!(quantity.in_thousandths(), Quantity::parse(rounded));
        }
    }

    #[test]
    fn mutated_texts_agree_with_floating_point() {
        const PARTS: [&str; 14] = [
            "0",
            "1",
            "7",
            "99999999999",
            ".",
            "-",
            "+",
            "e",
            "E",
            "Ki",
            "Ei",
            "m",
            "é",
            "2147483647",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut compared = 0;
        for _ in 0..30_000 {
            let parts = (0..random.usize(1..6)).map(|_| PARTS[random.usize(..PARTS.len())]);
            let text: String = parts.collect();
            let Some(quantity) = Quantity::parse(&text) else {
                continue;
            };
            assert!(
                quantity
                    .in_thousandths()
                    .is_none_or(|q| q.0.abs() >= quantity.0.abs())
            );
            if let Ok(float) = text.parse::<f64>() {
                let error = (quantity.0 as f64 - float * 1e9).abs();
                assert!(error <= 1.0 + float.abs() * 1e-5, "{text}");
                compared += 1;
            }
        }
        assert!(compared > 1000);
    }
}
