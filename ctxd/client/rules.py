"""Rules and workflows. With no workspace, a call concerns only the global ones."""

from collections.abc import Iterable, Mapping

from ctxd.client.calls import Call, OnConversation, call, streaming, unary
from ctxd.client.paths import PathLike, path_text, root_text
from ctxd.messages.jsonio import well_formed
from ctxd.v1 import rules_pb2 as pb


class RulesCalls:
    @unary
    def list_rules(self, workspace: PathLike | None = None) -> Call[pb.ListRulesResponse]:
        """Synchronise with the folders, and list the rules and workflows."""
        return call(pb.ListRulesRequest(workspace=root_text(workspace)), pb.ListRulesResponse)

    @unary
    def send_rules(
        self,
        rules: Mapping[str, str],
        workflows: Mapping[str, str] | None = None,
        *,
        workspace: PathLike | None = None,
    ) -> Call[pb.SendRulesResponse]:
        """Give a daemon on another machine all the files, as a text for each path."""
        request = pb.SendRulesRequest(workspace=root_text(workspace))
        for kind, files in ((pb.RULE_KIND_RULE, rules), (pb.RULE_KIND_WORKFLOW, workflows or {})):
            for path, text in files.items():
                request.files.add(path=path_text(path), kind=kind, text=well_formed(text))
        return call(request, pb.SendRulesResponse)

    @unary
    def toggle_rule(
        self, path: PathLike, enabled: bool, *, workspace: PathLike | None = None
    ) -> Call[pb.Rule]:
        """Switch a rule or a workflow on or off, by its path or its file's name."""
        request = pb.ToggleRuleRequest(
            workspace=root_text(workspace), path=path_text(path), enabled=enabled
        )
        return call(request, pb.ToggleRuleResponse).then(lambda reply: reply.rule)

    @streaming
    def watch_rules(self, workspace: PathLike | None = None) -> Call[pb.WatchRulesResponse]:
        """All the rules, and then each change to them or their toggles."""
        return call(pb.WatchRulesRequest(workspace=root_text(workspace)), pb.WatchRulesResponse)

    @unary
    def convert_rules_file(
        self, workspace: PathLike, path: str | None = None, *, workflows: bool = False
    ) -> Call[pb.ConvertRulesFileResponse]:
        """Turn a single file, where the rules folder belongs, into that folder."""
        request = pb.ConvertRulesFileRequest(
            workspace=root_text(workspace),
            path=path_text(path),
            kind=pb.RULE_KIND_WORKFLOW if workflows else pb.RULE_KIND_RULE,
        )
        return call(request, pb.ConvertRulesFileResponse)

    @unary
    def render_rules(
        self,
        workspace: PathLike | None = None,
        *,
        model: str | None = None,
        max_tokens: int | None = None,
        workflow: str | None = None,
        paths: Iterable[PathLike] = (),
    ) -> Call[pb.RenderRulesResponse]:
        """The enabled rules, or one workflow, as `.text`. `.omitted` lists what did not fit.

        A rule for some files is included if one of them is among `paths`.
        """
        request = pb.RenderRulesRequest(
            workspace=root_text(workspace),
            model=model or "",
            max_tokens=max_tokens or 0,
            workflow=path_text(workflow),
            paths=map(path_text, paths),
        )
        return call(request, pb.RenderRulesResponse)


class ConversationRulesCalls(OnConversation):
    @unary
    def follow_rules(
        self, enabled: bool = True, *, max_tokens: int | None = None
    ) -> Call[pb.FollowRulesResponse]:
        """Have every request carry the workspace's rules as they stand then."""
        request = pb.FollowRulesRequest(
            conversation_id=self.id,
            workspace=path_text(self.workspace),
            enabled=enabled,
            max_tokens=max_tokens or 0,
        )
        return call(request, pb.FollowRulesResponse)
