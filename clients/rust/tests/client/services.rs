//! The methods and services that the shared scenarios leave out.

use std::fs;

use ctxd::v1::*;
use futures_util::{TryStreamExt, stream};
use tempfile::TempDir;

use crate::daemon::{Daemon, long_body};

#[tokio::test]
async fn conversations_fork_undo_and_go() {
    let daemon = Daemon::new(&[]);
    let chat = daemon.client().conversation("first");
    let pin = chat.pin("Never push to main.").await.unwrap();
    let cut = chat.prepare(&long_body(20)).window(4000).max_output(600).await.unwrap();
    assert_eq!(cut.budget, 3000);
    let hidden = chat.list_context().await.unwrap().items.remove(0);
    assert!(!chat.read(&hidden.id, 0).await.unwrap().data.is_empty());
    let saved = chat.offload("line\n".repeat(5000) + "end", "bash").await.unwrap();
    assert_eq!(chat.tail(&saved.id, 1).await.unwrap().data, b"end");

    let fork = chat.fork("second").await.unwrap();
    assert!(chat.undo().await.unwrap().tokens > cut.tokens);
    assert_eq!(chat.redo().await.unwrap().tokens, cut.tokens);
    assert!(chat.unpin(&pin).await.unwrap());
    assert!(chat.delete().await.unwrap());

    assert_eq!(fork.id(), "second");
    assert_eq!(fork.describe().await.unwrap().pins[0].id, pin);
}

#[tokio::test]
async fn a_phrase_is_traced_to_its_message_and_a_past_turn_is_shown() {
    let daemon = Daemon::new(&[]);
    let chat = daemon.client().conversation("traced");
    let mut body = long_body(1);
    body["messages"][0]["content"] = "Never push to main.".into();
    let first = chat.prepare(&body).await.unwrap();
    chat.prepare(&body).budget(5).await.unwrap_err();

    let hit = chat.trace("PUSH").await.unwrap().hits.remove(0);
    assert_eq!(hit.sight(), Sight::InPlace);
    let key = hit.message.unwrap().key;
    assert_eq!(chat.message(&key).await.unwrap().original.unwrap().key, key);
    assert_eq!(chat.read_block(&key, hit.block, hit.start).await.unwrap().text, "push to main.");
    let turn = chat.turn(9).revision(first.revision).await.unwrap();
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&turn.request).unwrap(), first.body);
    assert_eq!(chat.turn(-1).await.unwrap(), turn);
    assert_eq!(chat.marks().await.unwrap().refusals[0].reason, "CANNOT_FIT");
}

#[tokio::test]
async fn files_rules_and_text_are_served() {
    let (daemon, workspace) = (Daemon::new(&[]), TempDir::new().unwrap());
    let client = daemon.client();
    let chat = client.conversation("files").workspace(&workspace);
    fs::write(workspace.path().join("app.py"), "x = 1\n").unwrap();
    chat.record_file("app.py", RecordSource::ReadTool).await.unwrap();
    assert_eq!(chat.watch_files().message().await.unwrap().unwrap().files[0].path, "app.py");
    fs::write(workspace.path().join("app.py"), "x = 1000\n").unwrap();
    assert!(chat.file_notice().await.unwrap().contains("app.py"));
    let buffer = report_file_change_request::Change::Content(b"x = 1\n".into());
    let reported = chat.report_file_change("app.py").with(|request| request.change = Some(buffer));
    assert_eq!(reported.await.unwrap().unwrap().state(), FileState::Current);
    fs::remove_file(workspace.path().join("app.py")).unwrap();
    chat.set_file_notices(true).await.unwrap();
    assert!(chat.prepare(&long_body(1)).await.unwrap().body.to_string().contains("app.py"));

    fs::write(workspace.path().join("AGENTS.md"), "Use tabs.").unwrap();
    assert!(client.render_rules(&workspace).await.unwrap().text.contains("Use tabs."));
    assert_eq!(client.truncate_text(&"ok\n".repeat(900), "gpt-4o").await.unwrap().kept_lines, 500);
    assert!(client.context_guidance().await.unwrap().contains("context_"));
}

#[tokio::test]
async fn any_request_can_be_called_streamed_or_uploaded() {
    let daemon = Daemon::new(&[]);
    let client = daemon.client();
    client.conversation("old").prepare(&long_body(20)).budget(3000).await.unwrap();
    assert_eq!(client.call(GetStatisticsRequest::default()).await.unwrap().truncations, 1);

    let export = client.stream(ExportConversationRequest { conversation_id: "old".into() });
    let import =
        |piece, last| ImportConversationRequest { conversation_id: "new".into(), piece, last };
    let mut pieces: Vec<_> =
        export.map_ok(|each| import(each.piece, false)).try_collect().await.unwrap();
    pieces.push(import(None, true));

    assert_eq!(client.upload(stream::iter(pieces)).await.unwrap().messages, 41);
}

#[tokio::test]
async fn rules_are_listed_switched_and_watched() {
    let (daemon, workspace) = (Daemon::new(&[]), TempDir::new().unwrap());
    let client = daemon.client();
    fs::write(workspace.path().join("AGENTS.md"), "Use tabs.").unwrap();
    assert_eq!(client.list_rules(&workspace).await.unwrap().rules[0].path, "AGENTS.md");
    let chat = client.conversation("ruled").workspace(&workspace);
    chat.follow_rules(true).await.unwrap();
    assert!(chat.prepare(&long_body(1)).await.unwrap().body.to_string().contains("Use tabs."));
    let mut changes = client.watch_rules(&workspace);
    assert!(changes.message().await.unwrap().unwrap().changed[0].enabled);

    assert!(!client.toggle_rule(&workspace, "AGENTS.md", false).await.unwrap().enabled);

    assert!(!changes.message().await.unwrap().unwrap().changed[0].enabled);
    assert_eq!(client.render_rules(&workspace).await.unwrap().text, "");
    assert_eq!(client.convert_rules_file(&workspace).await.unwrap().path, "");
    assert_eq!(client.send_rules(&workspace, []).await.unwrap_err().reason, "RULES_ARE_ON_DISK");
}

#[tokio::test]
async fn what_is_stored_is_granted_and_erased() {
    let daemon = Daemon::new(&[]);
    let client = daemon.client();
    let [chat, other] = ["first", "second"].map(|id| client.conversation(id));
    let body = long_body(3);
    chat.prepare(&body).await.unwrap();
    other.prepare(&long_body(1)).await.unwrap();
    let saved = chat.offload("line\n".repeat(5000) + "end", "bash").await.unwrap();
    assert!(other.tail(&saved.id, 1).await.is_err());
    assert_eq!(chat.grant(&other, &[&saved.id]).await.unwrap(), [saved.id.as_str()]);
    assert_eq!(other.tail(&saved.id, 1).await.unwrap().data, b"end");

    chat.redact(3).await.unwrap();
    let erased = client.erase_text("part 0").only_in(&chat).await.unwrap();

    assert_eq!(erased.conversation_ids, ["first"]);
    let sent = chat.prepare(&body).await.unwrap().body.to_string();
    assert!(!sent.contains("part 0") && !sent.contains("part 1") && sent.contains("part 2"));
    assert_eq!(client.allow_text("part 0").await.unwrap().conversation_ids, ["first"]);
    assert_eq!(chat.offload_message("absent").await.unwrap_err().reason, "MESSAGE_NOT_FOUND");
    let pin = chat.pin_message(-1).await.unwrap();
    assert_eq!(chat.describe().await.unwrap().pins[0].id, pin);
    assert_eq!(client.conversations().await.unwrap().conversations.len(), 2);
}

#[tokio::test]
async fn summaries_are_made_and_expanded() {
    let daemon = Daemon::new(&[]);
    let (client, body) = (daemon.client(), long_body(12));
    let chat = client.conversation("summed");
    chat.prepare(&body).await.unwrap();
    assert!(client.summarisers().await.unwrap().names.contains(&"built-in".into()));

    let _: Vec<_> = chat.condense().summariser("built-in").try_collect().await.unwrap();
    let events: Vec<_> = client.condense(&body).summariser("built-in").try_collect().await.unwrap();

    assert!(!chat.expand_summary("").await.unwrap().messages.is_empty());
    let report = events.last().unwrap().report.as_ref().unwrap();
    assert!(report.tokens_after < report.tokens_before);
}

#[tokio::test]
async fn written_files_and_edits_are_taken_once() {
    let (daemon, workspace) = (Daemon::new(&[]), TempDir::new().unwrap());
    let client = daemon.client();
    let chat = client.conversation("sets").workspace(&workspace);
    fs::write(workspace.path().join("app.py"), "x = 1\n").unwrap();
    chat.record_file("app.py", RecordSource::WriteTool).await.unwrap();
    assert!(chat.take_recently_modified().await.unwrap().is_empty());
    assert_eq!(chat.take_checkpoint_possible().await.unwrap(), ["app.py"]);
    assert!(chat.take_checkpoint_possible().await.unwrap().is_empty());

    chat.pin("Use tabs.").name("style").await.unwrap();
    chat.pin("Use spaces.").name("style").await.unwrap();
    let other = client.conversation("other").workspace(&workspace);
    other.prepare(&long_body(1)).await.unwrap();
    assert_eq!(chat.describe().await.unwrap().pins.len(), 1);
    let listed = client.conversations().workspace(&workspace).await.unwrap();
    assert_eq!(listed.conversations[0].id, "other");

    let excerpt = EditExcerpt { line: 0, old_text: "x = 1".into(), new_text: "x = 2".into() };
    assert!(client.record_excerpt(&workspace, "app.py", excerpt).await.unwrap());
    assert_eq!(client.edit_context(&workspace, "app.py", 0).await.unwrap().edits.len(), 1);
    client.clear_edits(&workspace, "").await.unwrap();
    assert!(client.edit_context(&workspace, "app.py", 0).await.unwrap().edits.is_empty());
}

#[tokio::test]
async fn options_and_learning_reach_the_daemon() {
    let daemon = Daemon::new(&[]);
    let client = daemon.client();
    let (chat, mut body) = (client.conversation("options"), long_body(0));
    body["messages"][0]["content"] = format!("Why?\n{}", "error: a line\n".repeat(3000)).into();
    let refused = chat.prepare(&body).budget(2000).shorten_user_text(false).await.unwrap_err();
    assert_eq!(refused.reason, "CANNOT_FIT");
    chat.prepare(&body).budget(2000).economy(true).await.unwrap();
    let blank = Conventions { injected_tags: vec![" ".into()], ..Default::default() };
    assert_eq!(
        client.fit(&body).conventions(blank).await.unwrap_err().reason,
        "INVALID_CONVENTIONS"
    );

    chat.report_error("prompt is too long: 1900 tokens > 1500 maximum", Some(400)).await.unwrap();
    assert!(chat.reset_learning().await.unwrap());
    assert!(!chat.reset_learning().await.unwrap());

    assert_eq!(client.count_batch(["a", "a b"], "gpt-4o").await.unwrap().counts, [1, 2]);
    assert!(!client.models("gpt-4o").await.unwrap().models.is_empty());
    assert!(client.budget("gpt-4o").await.unwrap().tokens > 50_000);
}
