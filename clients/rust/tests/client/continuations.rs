//! A turn that sends only what is new gives what the whole body would have given.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ctxd::{Client, Conversation, Options};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::{UnixListener, UnixStream};

use crate::daemon::{Daemon, kill, long_body};

fn messages(body: &mut Value) -> &mut Vec<Value> {
    body["messages"].as_array_mut().unwrap()
}

async fn stored(chat: &Conversation) -> Vec<Vec<u8>> {
    chat.history().await.unwrap().messages.into_iter().map(|each| each.entry).collect()
}

#[tokio::test]
async fn a_history_may_outgrow_one_request() {
    let daemon = Daemon::new(&[]);
    let (client, mut body) = (daemon.client(), long_body(1));
    let chat = client.conversation("large");
    chat.prepare(&body).await.unwrap();
    for turn in 0..3 {
        let url = format!("https://example.com/{turn}/{}", "a".repeat(23_000_000));
        let image = json!({"type": "image_url", "image_url": {"url": url}});
        messages(&mut body).push(json!({"role": "assistant", "content": "Next."}));
        messages(&mut body).push(json!({"role": "user", "content": [image]}));
    }
    let fitted = chat.prepare(&body).await.unwrap();
    assert_eq!((fitted.report.messages_before, fitted.report.messages_after), (9, 9));

    kill(&client).await;

    let bytes = serde_json::to_vec(&body).unwrap();
    assert!(chat.prepare(&*bytes).await.unwrap().body == fitted.body.to_string().into_bytes());
    assert_eq!(chat.history().with(|call| call.limit = 1).await.unwrap().total, 9);
    assert!(!format!("{chat:?}").contains("Fix the parser"));
}

#[tokio::test]
async fn later_turns_leave_out_what_the_daemon_has() {
    let daemon = Daemon::new(&[]);
    let endpoint: Value = serde_json::from_str(&daemon.run(&["ensure"])).unwrap();
    let path = daemon.home.path().join("relay.sock");
    let (relay, sent) = (UnixListener::bind(&path).unwrap(), Arc::new(AtomicUsize::new(0)));
    let counted = sent.clone();
    tokio::spawn(async move {
        let socket = endpoint["address"].as_str().unwrap().trim_start_matches("unix:");
        let (mut requests, mut to_client) = relay.accept().await.unwrap().0.into_split();
        let (mut replies, mut to_daemon) = UnixStream::connect(socket).await.unwrap().into_split();
        tokio::spawn(async move { copy(&mut replies, &mut to_client).await });
        let mut buffer = vec![0; 65536];
        while let Ok(size @ 1..) = requests.read(&mut buffer).await {
            counted.fetch_add(size, Relaxed);
            to_daemon.write_all(&buffer[..size]).await.unwrap();
        }
    });
    let address = Some(format!("unix:{}", path.display()));
    let client = Client::with_options(Options { address, ..Options::default() });
    let [values, bytes] = ["values", "bytes"].map(|id| client.conversation(id));

    for steps in [40, 41] {
        let body = long_body(steps);
        values.prepare(&body).await.unwrap();
        bytes.prepare(&*serde_json::to_vec_pretty(&body).unwrap()).await.unwrap();
        let size = sent.swap(0, Relaxed);
        assert!(if steps == 40 { size > 80_000 } else { size < 4000 }, "{size}");
    }
}

#[tokio::test]
async fn whatever_a_host_does_to_its_history_it_gets_what_the_bytes_get() {
    let daemon = Daemon::new(&[]);
    let (client, mut body) = (daemon.client(), long_body(12));
    let mut chats = ["ours", "bytes", "twin"].map(|id| client.conversation(id));
    let changes = "step step edit deep deeper rewind model rival append fork restart delete step";
    for change in changes.split(' ') {
        match change {
            "edit" => body["messages"][0]["content"] = json!("Fix the lexer."),
            "deep" => body["messages"][2]["content"] = json!([{"type": "text", "text": "a"}]),
            "deeper" => body["messages"][2]["content"][0]["text"] = json!("b"),
            "rewind" => messages(&mut body).truncate(21),
            "model" => body["model"] = json!("gpt-4"),
            "restart" => kill(&client).await,
            _ => {}
        }
        for chat in &mut chats {
            match change {
                "rival" => _ = client.conversation(chat.id()).prepare(&long_body(1)).await.unwrap(),
                "append" => {
                    let revision = chat.prepare(&body).await.unwrap().revision;
                    let again = chat.prepare(&body).append_since(revision).await.unwrap();
                    let sent = messages(&mut body).len() as i32;
                    assert_eq!(again.report.messages_before, 2 * sent);
                }
                "fork" => *chat = chat.fork(&format!("{}-fork", chat.id())).await.unwrap(),
                "delete" => assert!(chat.delete().await.unwrap()),
                _ => {}
            }
        }
        messages(&mut body).extend(messages(&mut long_body(1)).drain(1..));
        let ([chat, raw, twin], bytes) = (&chats, body.to_string().into_bytes());
        for dry in [true, false] {
            let ours = chat.prepare(&body).budget(3000).with(|call| call.validate_only = dry);
            let whole = client.conversation(twin.id()).prepare(&*bytes);
            let theirs = whole.budget(3000).with(|call| call.validate_only = dry);
            let (ours, theirs) = (ours.await.unwrap(), theirs.await.unwrap());
            let short = raw.prepare(&*bytes).budget(3000).with(|call| call.validate_only = dry);
            assert!(short.await.unwrap().body == theirs.body, "{change}");
            assert_eq!(ours.body.to_string(), String::from_utf8(theirs.body).unwrap(), "{change}");
            assert_eq!(ours.report, theirs.report, "{change}");
        }
        assert!(stored(chat).await == stored(twin).await, "{change}");
        assert!(stored(raw).await == stored(twin).await, "{change}");
    }
}

#[tokio::test]
async fn turns_in_flight_together_each_get_their_own_history() {
    let daemon = Daemon::new(&[]);
    let client = daemon.client();
    let chat = client.conversation("together");
    chat.prepare(&long_body(4)).await.unwrap();
    for round in ["a ", "b ", "c "] {
        let mut bodies = [6, 2, 5].map(long_body);
        for (at, body) in bodies.iter_mut().enumerate() {
            body["messages"][4]["content"] = json!(round.repeat(at + 1));
        }
        let turns = try_join_all(bodies.iter().map(|body| chat.prepare(body).into_future()));
        for (body, turn) in bodies.iter().zip(turns.await.unwrap()) {
            assert_eq!(turn.report.tokens_before, client.count(body).await.unwrap().tokens);
        }
    }
}
