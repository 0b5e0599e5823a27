//! Cancelling, deadlines, and streams that break.

use std::time::Duration;

use ctxd::ErrorKind;
use ctxd::v1::model_request::Form;
use ctxd::v1::{AnswerPromptRequest, CondenseOptions, CondenseStatelessRequest, ModelRequest};
use futures_util::StreamExt;
use tokio::time::{sleep, timeout};

use crate::daemon::{Daemon, kill, long_body};

#[tokio::test]
async fn dropping_a_stream_cancels_it() {
    let daemon = Daemon::new(&[]);
    let client = daemon.client();
    let form = Some(Form::Body(long_body(12).to_string().into()));
    let mut replies = client.stream(CondenseStatelessRequest {
        request: Some(ModelRequest { form, ..Default::default() }),
        options: Some(CondenseOptions { summariser: "host".into(), ..Default::default() }),
        ..Default::default()
    });
    let name = loop {
        let event = replies.next().await.unwrap().unwrap().event.unwrap();
        if event.prompt.is_some() {
            break event.name;
        }
    };
    // An answer to a prompt that was never asked is ignored while the condensation runs.
    let probe = AnswerPromptRequest { name, number: 99, ..Default::default() };
    client.call(probe.clone()).await.unwrap();

    drop(replies);

    let gone = async {
        loop {
            match client.call(probe.clone()).await {
                Ok(_) => sleep(Duration::from_millis(20)).await,
                Err(error) => break error.reason,
            }
        }
    };
    assert_eq!(timeout(Duration::from_secs(30), gone).await.unwrap(), "CONDENSATION_NOT_FOUND");
}

#[tokio::test]
async fn a_call_ends_at_its_deadline() {
    let daemon = Daemon::new(&[]);
    let chat = daemon.client().conversation("slow");
    chat.prepare(&long_body(12)).await.unwrap();
    let mut events = chat.condense().summariser("host");
    while events.message().await.unwrap().unwrap().prompt.is_none() {}

    let error = chat.wait_for_condensation().timeout(Duration::from_millis(50)).await.unwrap_err();

    assert_eq!(error.kind, ErrorKind::DeadlineExceeded);
    chat.cancel_condensation().await.unwrap();
}

#[tokio::test]
async fn a_stream_fails_when_its_daemon_dies_and_the_next_one_works() {
    let daemon = Daemon::new(&[]);
    let client = daemon.client();
    let chat = client.conversation("watched");
    chat.prepare(&long_body(1)).await.unwrap();
    let mut revisions = chat.watch(0);
    while !revisions.message().await.unwrap().unwrap().is_newest {}

    kill(&client).await;

    assert_eq!(revisions.message().await.unwrap_err().reason, "UNREACHABLE");
    let next = tokio::spawn(async move { chat.watch(0).message().await });
    assert_eq!(next.await.unwrap().unwrap().unwrap().revision, 1);
}
