//! A tool loop on async-openai: rust-sdk BASE_URL TASK streamed|whole. It prints the last answer.

use std::env;
use std::error::Error;

use async_openai::Client;
use async_openai::config::OpenAIConfig;
use futures_util::TryStreamExt;
use serde_json::{from_value, json, to_value};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().collect();
    let client = Client::with_config(OpenAIConfig::new().with_api_base(&arguments[1]));
    let tools = json!([{"type": "function", "function": {"name": "look"}}]);
    let mut messages = vec![json!({"role": "user", "content": arguments[2]})];
    loop {
        let request = from_value(json!({"model": "gpt-4o", "messages": messages, "tools": tools}))?;
        let message = if arguments[3] == "streamed" {
            let chunks: Vec<_> = client.chat().create_stream(request).await?.try_collect().await?;
            to_value(&chunks[0].choices[0].delta)?
        } else {
            to_value(&client.chat().create(request).await?.choices[0].message)?
        };
        let Some(id) = message["tool_calls"][0]["id"].as_str() else {
            println!("{}", message["content"].as_str().unwrap_or_default());
            return Ok(());
        };
        let output = format!("{id}: the quick brown fox checks its work\n").repeat(50);
        messages.push(message.clone());
        messages.push(json!({"role": "tool", "tool_call_id": id, "content": output}));
    }
}
