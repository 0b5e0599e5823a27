//! Rules and workflows. With an empty `workspace`, a call concerns only the global ones.

use std::path::Path;

use crate::v1::*;
use crate::workspace::{path_text, root_text};
use crate::{Call, Client, Conversation, Replies};

impl Conversation {
    /// Has every request carry the workspace's rules as they stand then.
    pub fn follow_rules(
        &self,
        enabled: bool,
    ) -> Call<'static, FollowRulesRequest, FollowRulesResponse> {
        self.client.call(FollowRulesRequest {
            conversation_id: self.id.clone(),
            workspace: self.workspace.clone(),
            enabled,
            ..Default::default()
        })
    }
}

impl Client {
    /// Synchronises with the folders, and lists the rules and workflows.
    pub fn list_rules(
        &self,
        workspace: impl AsRef<Path>,
    ) -> Call<'static, ListRulesRequest, ListRulesResponse> {
        self.call(ListRulesRequest { workspace: root_text(workspace.as_ref()) })
    }

    /// Gives a daemon on another machine all the rules and workflows.
    pub fn send_rules(
        &self,
        workspace: impl AsRef<Path>,
        files: impl IntoIterator<Item = RuleFile>,
    ) -> Call<'static, SendRulesRequest, SendRulesResponse> {
        let (workspace, files) = (root_text(workspace.as_ref()), files.into_iter().collect());
        self.call(SendRulesRequest { workspace, files })
    }

    /// Switches a rule or a workflow on or off, by its path or its file's name.
    pub fn toggle_rule(
        &self,
        workspace: impl AsRef<Path>,
        path: impl AsRef<Path>,
        enabled: bool,
    ) -> Call<'static, ToggleRuleRequest, Rule> {
        let (workspace, path) = (root_text(workspace.as_ref()), path_text(path.as_ref()));
        self.call(ToggleRuleRequest { workspace, path, enabled })
            .map(|reply| reply.rule.unwrap_or_default())
    }

    /// All the rules, and then each change to them or their toggles.
    pub fn watch_rules(
        &self,
        workspace: impl AsRef<Path>,
    ) -> Replies<WatchRulesRequest, WatchRulesResponse> {
        self.stream(WatchRulesRequest { workspace: root_text(workspace.as_ref()) })
    }

    /// Turns a single file, where the rules folder belongs, into that folder.
    pub fn convert_rules_file(
        &self,
        workspace: impl AsRef<Path>,
    ) -> Call<'static, ConvertRulesFileRequest, ConvertRulesFileResponse> {
        let workspace = root_text(workspace.as_ref());
        self.call(ConvertRulesFileRequest { workspace, ..Default::default() })
    }

    /// The enabled rules as `text`.
    pub fn render_rules(
        &self,
        workspace: impl AsRef<Path>,
    ) -> Call<'static, RenderRulesRequest, RenderRulesResponse> {
        let workspace = root_text(workspace.as_ref());
        self.call(RenderRulesRequest { workspace, ..Default::default() })
    }
}
