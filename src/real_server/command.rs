//! Runs programs, and tells their versions apart.

use std::process::Command;

/// The outcome of looking in one place. Its error is only printed, beside those of the other
/// places, so it needs no type of its own.
pub(super) type Attempt<T> = Result<T, Box<dyn std::error::Error>>;

/// Whether `version` is `wanted`, or one of its patch releases.
pub(super) fn is_release_of(version: &str, wanted: &str) -> bool {
    let rest = version.strip_prefix(wanted);
    rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// The standard output of a command that must succeed.
pub(super) fn run(command: &mut Command) -> Attempt<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .output()
        .map_err(|error| format!("cannot run {program}: {error}"))?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{program} failed: {}", complaint.trim()).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}
