"""The conventions of known hosts. They all apply at once, since a request names no host."""

import re
from functools import cached_property, lru_cache
from typing import NamedTuple

from ctxd.messages.origin.conventions import WORDS, Conventions, any_of, joined, pattern_of

HOSTS = {
    "aider": Conventions(
        output_openings=("# * SEARCH/REPLACE block* failed to match",),
        injected_openings=(
            "I have *added these files to the chat",
            "Here are summaries of some files present in my git repository.",
            "Here are some READ ONLY files, provided for your reference.",
            "I committed the changes with git hash * & commit msg:",
            "I didn't see any properly formatted edits in your reply?!",
            "I added these files to the chat: * Let me know if there are others we should add.",
            "I ran this command: * And got this output:",
        ),
        failure_openings=("# * SEARCH/REPLACE block* failed to match",),
    ),
    "AutoGen": Conventions(
        output_openings=("exitcode: * Code output:", "The script ran, then exited with"),
        failure_openings=("The script ran, then exited with an error",),
        user_names=("user_proxy", "userproxy*", "admin"),
        agent_names=("*surfer", "*terminal", "*orchestrator", "chat_manager"),
    ),
    "Claude Code": Conventions(
        question_tools=("AskUserQuestion",),
        injected_openings=(
            "Base directory for this skill:",
            "This session is being continued from a previous conversation",
        ),
        injected_tags=(
            "system-reminder",
            "task-notification",
            "command-name",
            "command-message",
            "local-command-*",
            "bash-stdout",
            "bash-stderr",
            "ide_*",
        ),
        user_wrappers=(
            "The user sent a new message while you were working: {words} This is how Claude Code",
            "The user sent a new message while you were working: {words} IMPORTANT: After complet",
            "User has answered your question*: {words} . You can now continue with the user's",
            "Your questions have been answered: {words} . You can now continue with",
            "<command-args>{words}</command-args>",
        ),
        failure_openings=("<tool_use_error>",),
        denial_openings=("Permission to use * has been denied", "[Request interrupted by user"),
    ),
    "Cline, Roo Code and Kilo Code": Conventions(
        question_tools=("ask_followup_question", "attempt_completion", "plan_mode_respon*"),
        output_openings=("[*] Result:",),
        injected_openings=(
            "[TASK RESUMPTION]",
            "[ERROR] You did not use a tool",
            "# TODO LIST",
            "# Todo List (Optional",
            "# task_progress",
            "Tool [*] was not executed because",
            "Skipping tool [",
        ),
        injected_tags=("environment_details", "file_content", "folder_content", "url_content"),
        user_wrappers=(
            "<task>{words}</task>",
            "<user_message>{words}</user_message>",
            "The user has provided feedback on the results.* <feedback>{words}</feedback>",
            "The user * the following *: <feedback>{words}</feedback>",
            "You seem to be having trouble proceeding.* <feedback>{words}</feedback>",
            "New instructions for task continuation: <user_message>{words}</user_message>",
            "New message to respond to with *: <user_message>{words}</user_message>",
            '{ "status": "denied",* "feedback": "{words}" }',
            '{ "status": "approved",* "feedback": "{words}" }',
            '{ "status": "guidance",* "feedback": "{words}" }',
        ),
        failure_openings=("The tool execution failed", "Missing value for required parameter"),
        denial_openings=(
            "Access to * is blocked by the",
            "This tool cannot be used in",
            "Tool [*] was not executed because",
            "Skipping tool [",
        ),
    ),
    "Codex": Conventions(
        question_tools=("request_user_input",),
        injected_openings=(
            "# AGENTS.md instructions for",
            "# Context from my IDE setup:",
            "# Files mentioned by the user:",
        ),
        injected_tags=("environment_context", "turn_aborted", "subagent_notification"),
        user_wrappers=("## My request*: {words}",),
        failure_openings=("apply_patch verification failed", "Script failed"),
        denial_openings=("exec command rejected", "patch rejected"),
    ),
    "Copilot and Cursor": Conventions(
        injected_tags=(
            "current_datetime",
            "skill-context",
            "reminder",
            "additional_data",
            "attached_files",
            "project_layout",
            "git_status",
        ),
        user_wrappers=("<user_query>{words}</user_query>", "<userRequest>{words}</userRequest>"),
    ),
    "ctxd": Conventions(injected_openings=("[Recalled] This is automatic",)),
    "Gemini CLI": Conventions(
        question_tools=("ask_user",),
        injected_openings=("This is the Gemini CLI. We are setting up the context",),
        denial_openings=("[Operation Cancelled]",),
    ),
    "LangChain and other ReAct agents": Conventions(
        question_tools=("human",),
        output_openings=("Observation:", "Observation *:", "TOOL RESPONSE:"),
        failure_openings=("* is not a valid tool, try one of",),
    ),
    "opencode": Conventions(
        question_tools=("question",),
        user_wrappers=("The user sent the following message: {words} Please address this message",),
        failure_openings=("Tool execution aborted",),
        denial_openings=("The user has specified a rule which prevents",),
    ),
    "OpenHands": Conventions(
        output_openings=("EXECUTION RESULT of [*]:",),
        injected_openings=("Please continue working on the task on whatever approach",),
        injected_tags=("uploaded_files",),
    ),
    "smolagents": Conventions(
        question_tools=("user_input",),
        output_openings=("Call id: * Observation:", "Call id:*", "[OUTPUT OF STEP *]"),
    ),
    "SWE-agent and mini-swe-agent": Conventions(
        output_openings=(
            "OBSERVATION:",
            "<returncode>",
            "The last command <command>",
            "Your command ran successfully and did not produce any output",
        ),
        injected_openings=("Please always provide EXACTLY ONE action",),
        failure_openings=(
            "No replacement was performed",
            "Your proposed edit has introduced new syntax error",
            "The last command <command>",
        ),
    ),
    "any host": Conventions(
        output_openings=(
            "<tool_response*>",
            "<tool_result*>",
            "<tool_output*>",
            "<function_results*>",
            "<observation*>",
        ),
        injected_tags=(
            *(
                f"{subject}{dash}{kind}"
                for dash in "-_"
                for subjects, kinds in (
                    ("system task subagent todo", "reminder notification info list"),
                    ("environment skill session editor workspace", "context details info"),
                )
                for subject in subjects.split()
                for kind in kinds.split()
            ),
        ),
        user_names=("user*", "*_user", "human*", "customer", "operator", "client"),
        agent_names=(
            *("*agent", "*assistant", "*_bot", "bot", "*tool", "*expert", "*executor", "*coder"),
            *("*critic", "*planner", "*researcher", "*reviewer", "*verifier", "*supervisor"),
            *("*engineer", "*writer", "*analyst", "*scientist", "*developer", "*tester", "*solver"),
        ),
    ),
}


class Wrapper(NamedTuple):
    opening: re.Pattern[str]
    # None if the words run to the end.
    closing: re.Pattern[str] | None
    # Whether the words are a JSON string.
    quoted: bool


class Marks:
    """Conventions as patterns. Each is compiled when it is first needed."""

    def __init__(self, conventions: Conventions) -> None:
        self._given = conventions

    @cached_property
    def question_tool(self) -> re.Pattern[str]:
        return any_of(self._given.question_tools, re.IGNORECASE)

    @cached_property
    def output(self) -> re.Pattern[str]:
        return any_of(self._given.output_openings)

    @cached_property
    def injected(self) -> re.Pattern[str]:
        return any_of(self._given.injected_openings)

    @cached_property
    def injected_tag(self) -> re.Pattern[str]:
        return any_of(self._given.injected_tags)

    @cached_property
    def failure(self) -> re.Pattern[str]:
        return any_of(self._given.failure_openings)

    @cached_property
    def denial(self) -> re.Pattern[str]:
        return any_of(self._given.denial_openings)

    @cached_property
    def user_name(self) -> re.Pattern[str]:
        return any_of(self._given.user_names, re.IGNORECASE)

    @cached_property
    def agent_name(self) -> re.Pattern[str]:
        return any_of(self._given.agent_names, re.IGNORECASE)

    @cached_property
    def wrappers(self) -> list[Wrapper]:
        halves = (wrapper.split(WORDS, 1) for wrapper in self._given.user_wrappers)
        return [
            Wrapper(
                re.compile(rf"^[ \t]*+{pattern_of(before)}", re.MULTILINE),
                re.compile(pattern_of(after)) if after.strip() else None,
                before.endswith('"') and after.startswith('"'),
            )
            for before, after in halves
        ]


class Host(Marks):
    """The known conventions together with those that a host declares."""

    def __init__(self, declared: Conventions) -> None:
        super().__init__(joined(declared, *HOSTS.values()))
        # What a host says of itself needs no second sign.
        self.declared = Marks(declared)


@lru_cache(maxsize=64)
def host_with(declared: Conventions) -> Host:
    return Host(declared)


ANY_HOST = host_with(Conventions())
