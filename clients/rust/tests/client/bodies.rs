//! Each form of body, and what a handle remembers.

use ctxd::v1::{Block, Dialect, Message, Prompt, Role, block};
use ctxd::{ErrorKind, is_context_tool};
use serde_json::json;

use crate::daemon::{Daemon, long_body};

#[tokio::test]
async fn a_spliced_value_is_the_daemons_own_body_with_keys_in_order() {
    let daemon = Daemon::new(&[]);
    let client = daemon.client();
    let mut body = long_body(20);
    body["temperature"] = json!(0.1 + 0.2);
    body["frequency_penalty"] = json!(0);
    let bytes = body.to_string().into_bytes();

    let value = client.fit(&body).budget(2000).await.unwrap();
    let raw = client.fit(bytes.as_slice()).budget(2000).await.unwrap();

    assert!(value.report.hidden_messages > 0);
    assert_eq!(value.body.to_string(), String::from_utf8(raw.body).unwrap());
    assert!(value.body.to_string().starts_with(r#"{"model":"gpt-4o","messages":[{"role":"#));
}

#[tokio::test]
async fn typed_prompts_come_back_typed() {
    let daemon = Daemon::new(&[]);
    let client = daemon.client();
    let message = |index: usize| {
        let kind = Some(block::Kind::Text(format!("Part {index} of the parser. ").repeat(30)));
        let role = [Role::User, Role::Assistant][index % 2].into();
        Message { role, blocks: vec![Block { kind, ..Block::default() }], id: index.to_string() }
    };
    let tools = client.typed_context_tools().await.unwrap();
    let prompt = Prompt { messages: (0..41).map(message).collect(), tools, ..Prompt::default() };

    let chat = client.conversation("typed");
    let fitted = chat.prepare(&prompt).model("gpt-4o").budget(4000).await.unwrap();

    assert!(fitted.tokens <= 4000 && fitted.body.messages.len() < 41);
    assert_eq!(fitted.body.messages.last(), prompt.messages.last());
    assert_eq!(fitted.body.tools, prompt.tools);
    assert_eq!(client.count(&fitted.body).model("gpt-4o").await.unwrap().tokens, fitted.tokens);
}

#[tokio::test]
async fn usage_goes_to_the_last_turn_of_this_handle() {
    let daemon = Daemon::new(&[]);
    let client = daemon.client();
    let chat = client.conversation("turns");
    let own = chat.clone().prepare(&long_body(1)).await.unwrap();
    chat.prepare(&long_body(2)).dry_run().await.unwrap();
    client.conversation("turns").prepare(&long_body(3)).await.unwrap();

    let usage = json!({"usage": {"prompt_tokens": own.tokens + 1}});
    let reply = chat.record_usage(&usage).await.unwrap();

    assert_eq!((reply.predicted_tokens, reply.input_tokens), (own.tokens, own.tokens + 1));
}

#[tokio::test]
async fn context_tools_are_known_by_name() {
    let daemon = Daemon::new(&[]);
    let tools = daemon.client().context_tools(Dialect::Anthropic).await.unwrap();
    assert_eq!(tools.len(), 5);
    assert!(tools.iter().all(|tool| is_context_tool(tool["name"].as_str().unwrap())));
    assert!(is_context_tool("mcp__ctxd__context_read"));
    assert!(!is_context_tool("subcontext_read") && !is_context_tool("bash"));
}

#[tokio::test]
async fn a_request_past_the_limit_is_refused() {
    let daemon = Daemon::new(&[]);
    let client = daemon.client();
    let limit = client.status().await.unwrap().limits.unwrap().max_request_bytes;
    let error = client.count_text(&"a".repeat(limit as usize), "").await.unwrap_err();
    assert_eq!((error.kind, &*error.reason), (ErrorKind::ResourceExhausted, "REQUEST_TOO_LARGE"));
    assert_eq!(error.details["limit"], limit.to_string());
}

#[tokio::test]
async fn bedrocks_blobs_stay_in_base64() {
    let daemon = Daemon::new(&[]);
    let client = daemon.client();
    let document = json!({"document": {"format": "txt", "name": "a", "source": {"bytes": "aGk="}}});
    let body = json!({
        "modelId": "us.amazon.nova-pro-v1:0",
        "messages": [{"role": "user", "content": [{"text": "Read this."}, document]}],
    });
    assert_eq!(client.count(&body).await.unwrap().dialect(), Dialect::BedrockConverse);

    let chat = client.conversation("bedrock");
    chat.pin("Never push to main.").await.unwrap();
    let fitted = chat.prepare(&body).dialect(Dialect::BedrockConverse).await.unwrap();

    let content = &fitted.body["messages"][0]["content"];
    assert_eq!(content[1], document);
    assert!(content[2]["text"].as_str().unwrap().ends_with("Never push to main."));
}

#[tokio::test]
async fn cache_markers_reach_the_system_prompt_and_the_history() {
    let daemon = Daemon::new(&[]);
    let messages = json!([{"role": "user", "content": "Hello"}]);
    let body = json!({"model": "claude-sonnet-4-5", "system": "Be brief.", "messages": messages});

    let fitted = daemon.client().conversation("markers").prepare(&body).cache(true).await.unwrap();

    let marker = json!({"type": "ephemeral"});
    assert_eq!(fitted.body["system"][0]["cache_control"], marker);
    assert_eq!(fitted.body["messages"][0]["content"][0]["cache_control"], marker);
}
