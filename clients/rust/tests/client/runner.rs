//! The actions of the shared scenarios.

use std::fs;

use ctxd::rpc::ServerStreaming;
use ctxd::v1::{CondenseEvent, RecordSource, TextChange, TextPosition, TextRange};
use ctxd::{Client, Conversation, Fitted, Replies, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::daemon::kill;

pub struct Runner {
    client: Client,
    chat: Conversation,
    workspace: TempDir,
    body: Value,
    fitted_body: Value,
    revision: i32,
    prepared_messages: usize,
}

impl Runner {
    pub fn new(client: &Client, name: &str) -> Self {
        let workspace = TempDir::new().unwrap();
        Self {
            client: client.clone(),
            chat: client.conversation(name).workspace(&workspace),
            workspace,
            body: json!({"model": "gpt-4o", "messages": []}),
            fitted_body: Value::Null,
            revision: 0,
            prepared_messages: 0,
        }
    }

    pub async fn act(&mut self, action: &str, with: &Value) -> Result<Value> {
        let Self { client, chat, workspace, body, .. } = self;
        let text = |name: &str| with[name].as_str().unwrap();
        let number = |name: &str| integer(&with[name]);
        let status = with["status"].as_u64().map(|status| status as u16);
        Ok(match action {
            "say" => {
                body["messages"].as_array_mut().unwrap().push(with.clone());
                Value::Null
            }
            "write_file" => {
                fs::write(workspace.path().join(text("path")), text("text")).unwrap();
                Value::Null
            }
            "kill" => {
                kill(client).await;
                Value::Null
            }
            "count_text" => {
                json!({"tokens": client.count_text(text("text"), text("model")).await?.tokens})
            }
            "count" => {
                let counted = if with["fitted"] == true { &self.fitted_body } else { &*body };
                json!({"tokens": client.count(counted).await?.tokens})
            }
            "limits" => {
                json!({"max_input_tokens": client.limits(text("model")).await?.max_input_tokens})
            }
            "classify_error" => {
                json!({"overflow": client.classify_error(text("text"), status).await?.overflow})
            }
            "prepare" => self.prepare(number("budget"), with["append"] == true).await?,
            "fit" => {
                let fitted = client.fit(&*body).budget(number("budget")).await?;
                self.keep(fitted)
            }
            "record_usage" => {
                let reply = chat.record_input_tokens(number("input_tokens")).await?;
                json!({"predicted_tokens": reply.predicted_tokens})
            }
            "report_error" => {
                json!({"retry": chat.report_error(text("text"), status).await?.retry})
            }
            "pin" => json!({"id": chat.pin(text("text")).await?}),
            "history" => json!({"total": chat.history().await?.total}),
            "offload" => {
                let saved = chat.offload(text("output"), text("tool")).await?;
                json!({"id": saved.id, "text": saved.text, "size": saved.size})
            }
            "grep" => json!({"total": chat.grep(text("pattern"), text("id")).await?.total}),
            "call_tool" => json!({"text": chat.call_tool(text("name"), &with["arguments"]).await?}),
            "record_file" => {
                let name = format!("RECORD_SOURCE_{}_TOOL", text("source").to_uppercase());
                chat.record_file(text("path"), RecordSource::from_str_name(&name).unwrap()).await?;
                Value::Null
            }
            "file_states" => {
                let states = chat.file_states().await?;
                states.into_iter().map(|(path, state)| (path, word(state))).collect()
            }
            "record_edit" => {
                let changes = with["changes"].as_array().unwrap().iter().map(change);
                let call = client.record_edit(workspace, text("path"), changes);
                json!({"recorded": call.before(text("before")).await?})
            }
            "edit_context" => {
                let reply = client.edit_context(workspace, text("path"), number("line")).await?;
                json!({"markdown": reply.markdown})
            }
            "condense" => {
                follow(chat, chat.condense().summariser(text("summariser")), None).await?
            }
            "watch_condensation" => {
                follow(chat, chat.watch_condensation(), with["answer"].as_str()).await?
            }
            "cancel_condensation" => {
                json!({"state": word(chat.cancel_condensation().await?.state())})
            }
            other => panic!("unknown action: {other}"),
        })
    }

    async fn prepare(&mut self, budget: i32, append: bool) -> Result<Value> {
        let messages = self.body["messages"].as_array().unwrap();
        let fitted = if append {
            let new = json!({"messages": messages[self.prepared_messages..]});
            self.chat.prepare(&new).budget(budget).append_since(self.revision).await?
        } else {
            self.chat.prepare(&self.body).budget(budget).await?
        };
        (self.revision, self.prepared_messages) = (fitted.revision, messages.len());
        Ok(self.keep(fitted))
    }

    fn keep(&mut self, fitted: Fitted<Value>) -> Value {
        self.fitted_body = fitted.body;
        let messages = self.fitted_body["messages"].as_array().unwrap();
        let texts: Vec<_> = messages.iter().filter_map(|each| each["content"].as_str()).collect();
        json!({"tokens": fitted.tokens, "messages": messages.len(), "text": texts.join("\n")})
    }
}

async fn follow<R: ServerStreaming>(
    chat: &Conversation,
    mut events: Replies<R, CondenseEvent>,
    answer: Option<&str>,
) -> Result<Value> {
    let (mut text, mut state) = (String::new(), "left".to_owned());
    while let Some(event) = events.message().await? {
        text += &event.text;
        if let Some(result) = &event.result {
            state = word(result.state());
        }
        if event.prompt.is_some() {
            let Some(answer) = answer else { break };
            chat.answer_prompt(&event, answer).await?;
        }
    }
    Ok(json!({"text": text, "state": state}))
}

fn change(change: &Value) -> TextChange {
    let position = |end: &str| {
        let at = &change["range"][end];
        Some(TextPosition { line: integer(&at["line"]), character: integer(&at["character"]) })
    };
    let range = Some(TextRange { start: position("start"), end: position("end") });
    TextChange { range, text: change["text"].as_str().unwrap().into() }
}

fn integer(value: &Value) -> i32 {
    value.as_i64().unwrap().try_into().unwrap()
}

fn word(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}
