//! A whole agent loop. Each line of input is a message, and "/condense" condenses the history.
//!
//! OPENAI_BASE_URL=http://localhost:11434/v1 cargo run --example agent -- MODEL

use std::time::SystemTime;
use std::{env, fs, io};

use ctxd::v1::Dialect;
use ctxd::{Client, Conversation};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let ctx = Client::new();
    let id = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos().to_string();
    let chat = ctx.conversation(&id).workspace(".");
    let list_files = json!({"name": "list_files", "description": "Lists the project's files."});
    let mut tools = vec![json!({"type": "function", "function": list_files})];
    tools.extend(ctx.context_tools(Dialect::OpenaiChat).await?);
    let model = env::args().nth(1).ok_or("Name a model.")?;
    let mut request = json!({"model": model, "messages": [], "tools": tools});

    for line in io::stdin().lines() {
        match line?.trim() {
            "/condense" => condense(&chat).await?,
            text => answer(&chat, &mut request, text).await?,
        }
    }
    Ok(())
}

async fn ask_model(chat: &Conversation, request: &Value) -> Result<Value> {
    loop {
        let fitted = chat.prepare(request).await?;
        let (status, text) = post(&fitted.body)?;
        if status == 200 {
            let mut reply: Value = serde_json::from_str(&text)?;
            chat.record_usage(&reply).await?;
            return Ok(reply["choices"][0]["message"].take());
        }
        if !chat.report_error(&text, Some(status)).await?.retry {
            return Err(text.into());
        }
    }
}

async fn run_tool(chat: &Conversation, call: &Value) -> Result<String> {
    let name = text_of(&call["name"]);
    if ctxd::is_context_tool(name) {
        return Ok(chat.call_tool(name, text_of(&call["arguments"])).await?);
    }
    let files = fs::read_dir(".")?.flatten();
    let mut names: Vec<_> = files.map(|file| file.file_name().display().to_string()).collect();
    names.sort();
    // Output goes in whole. `prepare` shortens it when the window is full.
    Ok(names.join("\n"))
}

async fn answer(chat: &Conversation, request: &mut Value, text: &str) -> Result<()> {
    add(request, json!({"role": "user", "content": text}));
    loop {
        let message = ask_model(chat, request).await?;
        add(request, message.clone());
        let Some(calls) = message["tool_calls"].as_array().filter(|calls| !calls.is_empty()) else {
            println!("{}", text_of(&message["content"]));
            return Ok(());
        };
        for call in calls {
            let content = run_tool(chat, &call["function"]).await?;
            add(request, json!({"role": "tool", "tool_call_id": call["id"], "content": content}));
        }
    }
}

async fn condense(chat: &Conversation) -> Result<()> {
    let mut events = chat.condense();
    while let Some(event) = events.message().await.transpose() {
        print!("{}", event.map_or_else(|error| error.message, |event| event.text));
        io::Write::flush(&mut io::stdout())?;
    }
    println!();
    Ok(())
}

/// Plain HTTP is enough for a local server. Turn on ureq's feature `rustls` for any other.
fn post(body: &Value) -> Result<(u16, String)> {
    let base = env::var("OPENAI_BASE_URL").map_err(|_| "Set OPENAI_BASE_URL.")?;
    let key = env::var("OPENAI_API_KEY").unwrap_or_default();
    let call = ureq::post(format!("{base}/chat/completions")).config().http_status_as_error(false);
    let mut response =
        call.build().header("authorization", format!("Bearer {key}")).send_json(body)?;
    Ok((response.status().as_u16(), response.body_mut().read_to_string()?))
}

fn add(request: &mut Value, message: Value) {
    request["messages"].as_array_mut().expect("the history is an array").push(message);
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
