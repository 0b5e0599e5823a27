//! Real daemons, each in a home of its own.

use std::ffi::OsString;
use std::process::Command;

use ctxd::{Client, Options};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Started on demand by its clients, and killed when it is dropped.
pub struct Daemon {
    pub home: TempDir,
    command: Vec<OsString>,
}

impl Daemon {
    /// Each of `variables` is NAME=VALUE.
    pub fn new(variables: &[&str]) -> Self {
        let mut command = vec!["env".into()];
        command.extend(variables.iter().map(OsString::from));
        command.push(std::env::var_os("CTXD_EXECUTABLE").unwrap_or("ctxd".into()));
        Self { home: TempDir::new().unwrap(), command }
    }

    pub fn client(&self) -> Client {
        let (home, command) = (Some(self.home.path().into()), self.command.clone());
        Client::with_options(Options { home, command, ..Options::default() })
    }

    /// What a `ctxd` command prints.
    pub fn run(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).args(arguments);
        let output = command.env("CTXD_HOME", self.home.path()).env_remove("CTXD_ADDRESS").output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // `ctxd stop` would wait for the calls that are still open.
        if let Ok(status) = serde_json::from_str::<Value>(&self.run(&["status", "--json"])) {
            kill_process(status["pid"].as_i64().unwrap());
        }
    }
}

pub async fn kill(client: &Client) {
    kill_process(client.status().await.unwrap().pid.into());
}

fn kill_process(pid: i64) {
    assert!(pid > 0);
    let command = format!("kill -9 {pid}");
    assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
}

/// A task, and steps of about 300 tokens.
pub fn long_body(steps: usize) -> Value {
    let mut messages = vec![json!({"role": "user", "content": "Fix the parser."})];
    for step in 0..steps {
        let content = format!("I read part {step} of the parser. ").repeat(35);
        messages.push(json!({"role": "assistant", "content": content}));
        messages.push(json!({"role": "user", "content": "Go on."}));
    }
    json!({"model": "gpt-4o", "messages": messages})
}
