//! Child processes and folders that cannot outlive the test process.
//!
//! `Drop` is not enough: it runs neither for a static nor when the tests are killed. So a shell
//! waits on a pipe whose other end only this process holds, and cleans up when the pipe closes.

use std::{
    ffi::OsStr,
    fs::{File, Permissions},
    io::{self, Write},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

/// A script that runs its arguments as a program. It sends the program each signal that is named on
/// standard input, and KILL when that input ends.
const WATCHDOG: &str = r#"
exec 3<&0
"$@" </dev/null 3<&- &
child=$!
{ while read -r signal <&3; do kill -s "$signal" "$child"; done; kill -s KILL "$child"; } &
reader=$!
wait "$child"
kill "$reader" 2>/dev/null
"#;

/// A script that removes a folder when its standard input ends. The second try is for files that a
/// dying server wrote during the first.
const JANITOR: &str = r#"read -r _; rm -rf "$1"; sleep 1; rm -rf "$1""#;

/// A shell in its own process group, so that Ctrl-C does not end it before it has cleaned up.
fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "sh"]);
    command.stdin(Stdio::piped()).process_group(0);
    command
}

/// A program that is killed when this value is dropped or the test process ends.
pub(super) struct Process {
    watchdog: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `program`, in `folder` if there is one, with its output appended to `log`.
    pub(super) fn spawn(
        program: &Path,
        args: &[impl AsRef<OsStr>],
        folder: Option<&Path>,
        log: &Path,
    ) -> io::Result<Self> {
        let output = File::options().create(true).append(true).open(log)?;
        let mut command = shell(WATCHDOG);
        if let Some(folder) = folder {
            command.current_dir(folder);
        }
        let watchdog = command
            .arg(program)
            .args(args)
            // The programs talk only to each other, whatever proxy is set. And etcd
            // would take every `ETCD_*` variable for a flag.
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()?;
        let log = log.to_owned();
        Ok(Self { watchdog, log })
    }

    /// Whether the program has ended.
    pub(super) fn has_ended(&mut self) -> bool {
        !matches!(self.watchdog.try_wait(), Ok(None))
    }

    /// The end of the program's output.
    pub(super) fn last_words(&self) -> String {
        let log = std::fs::read(&self.log).unwrap_or_default();
        String::from_utf8_lossy(&log[log.len().saturating_sub(3000)..]).into_owned()
    }

    /// Sends the program a signal, named as `STOP`. It arrives a moment later.
    pub(super) fn signal(&mut self, name: &str) {
        if let Some(pipe) = &mut self.watchdog.stdin {
            // A broken pipe means that it has ended already.
            let _ = writeln!(pipe, "{name}");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Closing the pipe is not enough if another child has inherited it, as it may on macOS.
        self.signal("KILL");
        let _ = self.watchdog.wait();
    }
}

/// A temporary folder that is removed when this value is dropped or the test process ends.
pub(super) struct Scratch {
    folder: tempfile::TempDir,
    janitor: Child,
}

impl Scratch {
    pub(super) fn new() -> io::Result<Self> {
        // The folder holds tokens and keys, so only its owner may read it.
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().permissions(private).tempdir()?;
        let janitor = shell(JANITOR)
            .arg(folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { folder, janitor })
    }

    pub(super) fn join(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.janitor.kill();
        let _ = self.janitor.wait();
    }
}
