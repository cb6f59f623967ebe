//! The harness's own child processes, for tests that run some other program.

#[path = "../../src/real_server/process.rs"]
mod of_harness;

use std::ffi::OsStr;
use std::path::Path;

/// A program that is killed when this value is dropped or the test process ends.
pub struct Process(of_harness::Process);

impl Process {
    /// Starts `program`, with its output appended to `log`.
    pub fn spawn(program: &Path, args: &[impl AsRef<OsStr>], log: &Path) -> Self {
        Self(of_harness::Process::spawn(program, args, None, log).expect("start a program"))
    }
}

/// Runs one test of this binary in a second process, with variables that a test cannot set in its
/// own, and panics unless it passes.
pub fn pass_with_variables(test: &str, variables: &[(&str, &OsStr)]) {
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", test])
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("ok. 1 passed"), "{printed}");
}
