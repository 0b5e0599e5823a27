//! Reads the table of scenarios that all clients share. clients/README.md gives its format.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::runner::Runner;

type Saved = HashMap<String, Value>;

#[tokio::test]
async fn shared_scenarios() {
    let table: Value = serde_json::from_str(include_str!("../../../scenarios.json")).unwrap();
    let daemon = Daemon::new(&[]);
    let client = daemon.client();
    for (name, steps) in table.as_object().unwrap() {
        let (mut runner, mut saved) = (Runner::new(&client, name), Saved::new());
        for step in unrolled(steps) {
            let place = format!("{name}: {step}");
            let arguments = expanded(&step["with"], &saved);
            let outcome = runner.act(step["do"].as_str().unwrap(), &arguments).await;
            let (result, wanted) = match (outcome, step.get("error")) {
                (Ok(result), None) => (result, &step["expect"]),
                (Err(error), Some(wanted)) => (error_fields(error), wanted),
                (outcome, _) => panic!("{place} gave {outcome:?}"),
            };
            for (field, wanted) in fields(&expanded(wanted, &saved)) {
                assert!(meets(&result[field], wanted), "{place} gave {field}: {}", result[field]);
            }
            for (field, name) in fields(&step["save"]) {
                saved.insert(name.as_str().unwrap().into(), result[field].clone());
            }
        }
    }
}

fn unrolled(steps: &Value) -> Vec<&Value> {
    let each = steps.as_array().unwrap().iter().flat_map(|step| match step["times"].as_u64() {
        Some(times) => unrolled(&step["steps"]).repeat(times as usize),
        None => vec![step],
    });
    each.collect()
}

fn expanded(value: &Value, saved: &Saved) -> Value {
    if let Some(text) = value["$repeat"].as_str() {
        let copies = 0..value["times"].as_u64().unwrap();
        copies.map(|number| text.replace('#', &number.to_string())).collect::<String>().into()
    } else if let Some(parts) = value["$join"].as_array() {
        let text = |part| expanded(part, saved).as_str().unwrap().to_owned();
        parts.iter().map(text).collect::<String>().into()
    } else if let Some(name) = value["$saved"].as_str() {
        saved[name].clone()
    } else if let Some(items) = value.as_array() {
        items.iter().map(|item| expanded(item, saved)).collect()
    } else if value.is_object() {
        fields(value).map(|(key, item)| (key, expanded(item, saved))).collect()
    } else {
        value.clone()
    }
}

fn meets(actual: &Value, wanted: &Value) -> bool {
    if !wanted.is_object() {
        return actual == wanted;
    }
    fields(wanted).all(|(bound, limit)| match bound.as_str() {
        "min" => actual.as_i64().unwrap() >= limit.as_i64().unwrap(),
        "max" => actual.as_i64().unwrap() <= limit.as_i64().unwrap(),
        "has" => actual.as_str().unwrap().contains(limit.as_str().unwrap()),
        "lacks" => !actual.as_str().unwrap().contains(limit.as_str().unwrap()),
        other => panic!("unknown bound: {other}"),
    })
}

fn error_fields(error: ctxd::Error) -> Value {
    let mut fields = json!(error.details);
    fields["code"] = error.kind.code().into();
    fields["reason"] = error.reason.into();
    fields
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
