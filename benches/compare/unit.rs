//! Writes figures for people, to three significant digits.

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    /// A KB is 1,000 bytes.
    Bytes,
    Seconds,
    Count,
    Times,
    /// Of a fraction.
    Percent,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        let scaled = |scales: &[(f64, &str)]| {
            let fitting = scales
                .iter()
                .find(|(scale, _)| value.abs() >= scale * 0.9995);
            let (scale, suffix) = fitting.unwrap_or(&scales[scales.len() - 1]);
            format!("{} {suffix}", digits(value / scale))
        };
        match self {
            Self::Bytes => scaled(&[(1e9, "GB"), (1e6, "MB"), (1e3, "KB"), (1.0, "B")]),
            Self::Seconds => scaled(&[(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")]),
            Self::Count => digits(value),
            Self::Percent => format!("{:.0}%", value * 100.0),
            Self::Times => digits(value) + "×",
        }
    }
}

fn digits(value: f64) -> String {
    let decimals = match value.abs() {
        _ if value.fract() == 0.0 => 0,
        999.5.. => return grouped(value.round() as i64),
        99.95.. => 0,
        9.995.. => 1,
        0.1.. => 2,
        _ => 4,
    };
    if decimals == 0 {
        grouped(value.round() as i64)
    } else {
        format!("{value:.decimals$}")
    }
}

fn grouped(number: i64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), (number % 1000).abs()),
    }
}
