//! The client outside Tokio: on another executor, and from blocking code.

use std::time::Duration;

use ctxd::ErrorKind;
use futures_executor::block_on;
use futures_util::TryStreamExt;
use tokio::runtime::Builder;

use crate::daemon::{Daemon, kill, long_body};

#[test]
fn another_executor_has_calls_streams_uploads_retries_and_time_outs() {
    let daemon = Daemon::new(&["CTXD_LOOPBACK=1"]);
    let client = daemon.client();
    let chat = client.conversation("elsewhere");
    block_on(async {
        let early = client.status().timeout(Duration::from_millis(1)).await.unwrap_err();
        assert_eq!(early.kind, ErrorKind::DeadlineExceeded);
        chat.prepare(&long_body(12)).await.unwrap();

        kill(&client).await;

        let events: Vec<_> = chat.condense().try_collect().await.unwrap();
        assert!(events.last().unwrap().result.is_some());
        assert_eq!(
            chat.offload("a line\n".repeat(1_300_000), "bash").await.unwrap().size,
            9_100_000
        );
    });
}

#[test]
fn blocking_code_waits_for_calls_and_streams() {
    let daemon = Daemon::new(&[]);
    let chat = daemon.client().conversation("blocking");
    assert!(chat.prepare(&long_body(12)).wait().unwrap().tokens > 3000);

    let mut summary = String::new();
    for event in chat.condense().summariser("host").wait() {
        let event = event.unwrap();
        if event.prompt.is_some() {
            chat.answer_prompt(&event, "The parser's parts were read.").wait().unwrap();
        }
        summary += &event.text;
    }

    assert!(summary.contains("The parser's parts were read."), "{summary}");
}

#[test]
fn a_hosts_tokio_may_be_bare_blocked_or_gone() {
    let daemon = Daemon::new(&[]);
    let client = daemon.client();
    let bare = Builder::new_current_thread().build().unwrap();
    let pid = bare.block_on(async {
        client.status().await.unwrap();
        // More calls than Tokio lets a task make without yielding.
        (0..200).fold(0, |_, _| client.status().wait().unwrap().pid)
    });
    drop(bare);
    assert_eq!(client.status().wait().unwrap().pid, pid);
}
