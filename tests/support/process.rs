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
        Self(of_harness::Process::spawn(program, args, log).expect("start a program"))
    }
}
