//! Runs `examples/inspect` as a user would.

use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, ChildStdout};

use super::{RealServer, User, example, within};

/// A config file, and the user to run it as.
pub struct Inspect {
    folder: tempfile::TempDir,
    kubeconfig: PathBuf,
    variables: Vec<(String, String)>,
}

/// A finished run.
#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A running `watch`.
pub struct Watching {
    child: Child,
    stdout: Lines<BufReader<ChildStdout>>,
    stderr: Lines<BufReader<ChildStderr>>,
}

impl Inspect {
    pub fn new(server: &RealServer, user: &User, config: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let inspect = Self {
            folder,
            kubeconfig: server.kubeconfig(user),
            variables: Vec::new(),
        };
        inspect.file("config.yaml", config);
        inspect
    }

    /// Writes a file in the folder that the program runs in.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    fn command(&self, arguments: &str) -> tokio::process::Command {
        let mut command: Command = example("inspect");
        command
            .current_dir(self.folder.path())
            .env("KUBECONFIG", &self.kubeconfig);
        command.envs(self.variables.iter().cloned());
        command
            .args(["--config", "config.yaml"])
            .args(arguments.split_whitespace());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut command = tokio::process::Command::from(command);
        command.kill_on_drop(true);
        command
    }

    pub async fn run(&self, arguments: &str) -> Run {
        let running = self.command(arguments).output();
        let Output {
            status,
            stdout,
            stderr,
        } = within("inspect ends", running).await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run {
            status: status.code().unwrap(),
            stdout: text(stdout),
            stderr: text(stderr),
        }
    }

    pub fn watch(&self, arguments: &str) -> Watching {
        Watching::spawn(&mut self.command(arguments))
    }
}

impl Run {
    /// The lines of a run that must have succeeded.
    pub fn json(&self) -> Vec<Value> {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Asserts that the run failed with this status and these words.
    #[track_caller]
    pub fn fails(&self, status: i32, words: &str) {
        assert!(
            self.status == status && self.stderr.contains(words),
            "{self:?}"
        );
    }
}

impl Watching {
    /// Also for other examples that run until they get a signal.
    pub fn spawn(command: &mut tokio::process::Command) -> Self {
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap()).lines();
        let stderr = BufReader::new(child.stderr.take().unwrap()).lines();
        Self {
            child,
            stdout,
            stderr,
        }
    }

    pub async fn line(&mut self) -> Value {
        let line = within("inspect prints a line", self.stdout.next_line()).await;
        serde_json::from_str(&line.unwrap().expect("inspect goes on")).unwrap()
    }

    /// Reads standard error up to a line with these words.
    pub async fn says(&mut self, words: &str) {
        let said = async {
            while !self
                .stderr
                .next_line()
                .await
                .unwrap()
                .unwrap()
                .contains(words)
            {}
        };
        within(words, said).await;
    }

    pub fn signal(&self, name: &str) {
        let id = self.child.id().unwrap().to_string();
        let kill = Command::new("/bin/sh")
            .args(["-c", r#"kill -s "$0" "$1""#, name, &id])
            .status();
        assert!(kill.unwrap().success());
    }

    pub async fn end_with(mut self, signal: &str) -> Option<i32> {
        self.signal(signal);
        within("inspect ends", self.child.wait())
            .await
            .unwrap()
            .code()
    }
}
