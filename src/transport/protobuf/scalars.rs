//! Writes numbers, times and bytes as Go and Kubernetes do.

use base64::{Engine, engine::general_purpose::PAD};
use k8s_openapi::jiff::{SignedDuration, civil::DateTime};

use super::{
    Unfit,
    wire::{self, int_or_zero},
};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

pub(super) fn int(out: &mut Vec<u8>, number: i64) {
    // Writing a number to a vector cannot fail.
    let _ = serde_json::to_writer(out, &number);
}

pub(super) fn bool(out: &mut Vec<u8>, number: i64) {
    match number {
        0 => out.extend_from_slice(b"false"),
        _ => out.extend_from_slice(b"true"),
    }
}

pub(super) fn double(out: &mut Vec<u8>, number: f64) -> Result<(), Unfit> {
    let shortest = match number.abs() {
        size if !size.is_finite() => return Err(Unfit::Malformed),
        0.0 | 1e-6..1e21 => number.to_string(),
        1e21.. => format!("{number:e}").replace('e', "e+"),
        _ => format!("{number:e}"),
    };
    // Of two last digits that are as near, Go takes the even one. Rust does only for a given precision.
    let fraction = shortest.split_once('.').unwrap_or_default().1;
    let even = match fraction.split_once('e') {
        Some((fraction, _)) => format!("{number:.*e}", fraction.len()),
        None => format!("{number:.*}", fraction.len()),
    };
    let is_better = !fraction.is_empty() && number.abs() < 1e21 && even.parse() == Ok(number);
    let text = if is_better { even } else { shortest };
    out.extend_from_slice(text.as_bytes());
    Ok(())
}

pub(super) fn base64(out: &mut Vec<u8>, bytes: &[u8]) -> Result<(), Unfit> {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    static ENGINE: std::sync::LazyLock<base64::engine::Simd> =
        std::sync::LazyLock::new(|| base64::engine::Simd::standard(PAD));
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    static ENGINE: base64::engine::GeneralPurpose =
        base64::engine::GeneralPurpose::new(&base64::alphabet::STANDARD, PAD);

    let start = out.len() + 1;
    let end = start + bytes.len().div_ceil(3) * 4;
    out.resize(end + 1, b'"');
    let written = ENGINE.encode_slice(bytes, &mut out[start..end]);
    written.map(drop).or(Err(Unfit::Malformed))
}

/// Writes a `Timestamp` message in RFC 3339, to the second or to the microsecond.
pub(super) fn time(out: &mut Vec<u8>, message: &[u8], has_micros: bool) -> Result<(), Unfit> {
    if message.is_empty() {
        out.extend_from_slice(b"null");
        return Ok(());
    }
    let [seconds, nanos] = wire::fields(message)?;
    let (seconds, nanos) = (int_or_zero(seconds)?, int_or_zero(nanos)?);
    // A `jiff::Timestamp` would end a day before the year 9999 does.
    let time = EPOCH.checked_add(SignedDuration::from_secs(seconds));
    let time = time.or(Err(Unfit::Malformed))?;
    if time.year() < 0 || !(0..1_000_000_000).contains(&nanos) {
        return Err(Unfit::Malformed);
    }
    let mut text = *b"\"0000-00-00T00:00:00.000000";
    digits(&mut text[1..5], time.year().into());
    digits(&mut text[6..8], time.month().into());
    digits(&mut text[9..11], time.day().into());
    digits(&mut text[12..14], time.hour().into());
    digits(&mut text[15..17], time.minute().into());
    digits(&mut text[18..20], time.second().into());
    if has_micros {
        digits(&mut text[21..], nanos / 1000);
        out.extend_from_slice(&text);
    } else {
        out.extend_from_slice(&text[..20]);
    }
    out.extend_from_slice(b"Z\"");
    Ok(())
}

#[inline(always)]
fn digits(places: &mut [u8], number: i64) {
    let mut number = number as u32;
    for place in places.iter_mut().rev() {
        *place = b'0' + (number % 10) as u8;
        number /= 10;
    }
}
