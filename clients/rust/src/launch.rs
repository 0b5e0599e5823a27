//! Finds or starts the user's daemon through `ctxd ensure`.

use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::process::Command;
use tokio::time::timeout;

use crate::{Error, ErrorKind, Options, Result};

const OLDEST_DAEMON: [u32; 3] = [0, 1, 0];
/// A command such as `uvx` may have to install ctxd first.
const START_TIME: Duration = Duration::from_secs(300);

pub(crate) struct Endpoint {
    pub address: String,
    pub token: String,
}

pub(crate) async fn ensure(options: &Options) -> Result<Endpoint> {
    let program = &options.command[0];
    let name = program.display();
    let mut command = Command::new(program);
    command.args(&options.command[1..]).arg("ensure").env_remove("CTXD_ADDRESS");
    command.envs(options.home.iter().map(|home| ("CTXD_HOME", home)));
    command.stdin(Stdio::null()).kill_on_drop(true);
    // CREATE_NO_WINDOW: an editor has no console, and would flash one.
    #[cfg(windows)]
    command.creation_flags(0x0800_0000);

    let failed = |problem: String| Error::new(ErrorKind::Unavailable, "START_FAILED", problem);
    let output = (timeout(START_TIME, command.output()).await)
        .map_err(|_| failed(format!("`{name} ensure` did not end. Run it to see why.")))?
        .map_err(|cause| {
            let problem = format!(
                "Cannot run {name}: {cause}. Install ctxd, or give its path in `command` or CTXD_EXECUTABLE."
            );
            Error::new(ErrorKind::FailedPrecondition, "CTXD_NOT_FOUND", problem)
        })?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        let cause = errors.trim().lines().last().unwrap_or("It gave no cause.");
        let cause = cause.trim_start_matches("ctxd: ");
        return Err(failed(format!("`{name} ensure` failed: {cause}")));
    }

    let printed: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let field = |name: &str| printed[name].as_str().unwrap_or_default().to_owned();
    let (address, version) = (field("address"), field("version"));
    if address.is_empty() {
        return Err(failed(format!("`{name} ensure` printed no address. Is it another program?")));
    }
    if version.split('.').map_while(|part| part.parse::<u32>().ok()).lt(OLDEST_DAEMON) {
        return Err(Error::too_old(&format!("ctxd {version}")));
    }
    Ok(Endpoint { address, token: field("token") })
}
