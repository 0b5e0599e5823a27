"""Follows the commands and agents that were left running: only their ids can reach them again."""

import re

from ctxd.fitting.exchanges import Exchange
from ctxd.fitting.record.actions import call_line
from ctxd.fitting.record.ledger import Job

_MOST_JOBS = 16
# A host speaks of a job at the start or the end of what the job printed.
_EDGE = 300
_LABEL = r"(?:(?<![a-z])(?i:p?ids?|task|job|session|handle)|(?<=[a-z])I[dD])"
_ID = re.compile(_LABEL + r"""["']?(?=(?:[:=>]| is)? ?["'`#]?([A-Za-z0-9][\w-]{0,63}))""")
_WORD_AS_ID = re.compile(r"(?i)id\W{0,2}: \W?(\w{1,64})")
_IN_SHELL = re.compile(r"[^&>]& *(?:$|\n|echo |disown)")
_LAUNCHED = re.compile(r".{0,40}\b(?:async|launched|spawned|started)\b")
_SHELL_JOB = re.compile(r"^(?:\[\d+\] )?(\d{2,8})\s*$", re.MULTILINE)
_DETACHES = re.compile(r"(?i)background|async|detach")
_STARTS = re.compile(
    r"(?i)spawn|launch|monitor|background|(?<![a-z])start|(?:submit|run)_?(?:job|batch)"
)
_STOPS = re.compile(r"(?i)kill|stop|cancel|close|terminate|abort")
_RUNS = re.compile(
    r"in (?:the )?background|to background|background pid|still running"
    r"|running with (?:session|process|p?id)"
    r"""|(?:status|state)["']?[:>=] ?["']?(?:running|queued)"""
)
_ENDED = re.compile(
    r"\b(?:completed|finished|exited|killed|stopped|terminated|failed|succeeded|cancell?ed|done"
    r"|exit.code|not running|not found|unknown (?:process|session))\b"
)


class Jobs:
    def __init__(self, jobs: tuple[Job, ...]) -> None:
        self._jobs = {job.id: job for job in jobs}

    def running(self) -> tuple[Job, ...]:
        return tuple(self._jobs.values())[-_MOST_JOBS:]

    def attends(self, exchange: Exchange) -> bool:
        """Whether the call polls or stops known jobs. Those that have ended are forgotten."""
        if not (self._jobs and exchange.output):
            return False
        if "kill " in exchange.command and not exchange.failed:
            for job_id in re.findall(r"\bkill (?:-\w+ )?([\d ]+)", exchange.command):
                self._forget(job_id.split())
        named = [job_id for job_id in _ids_among(exchange) if job_id in self._jobs]
        if not named:
            return False
        text = exchange.output.block.text
        if _STOPS.search(exchange.tool) and not exchange.failed:
            self._forget(named)
        elif len(named) > 1:
            self.noticed(text)
        elif _has_ended(_edges(text)):
            self._forget(named)
        return True

    def noticed(self, text: str) -> None:
        """Take in a host's notice, which may say that a job has ended."""
        for job_id in list(self._jobs):
            label = _LABEL + r"\W{1,4}" if len(job_id) < 5 else ""
            found = job_id in text and re.search(rf"{label}(?<!\w){re.escape(job_id)}\b", text)
            if found and _has_ended(text[max(0, found.start() - 40) : found.end() + 2 * _EDGE]):
                del self._jobs[job_id]

    def start(self, exchange: Exchange) -> bool:
        """Whether the call left a job running."""
        if job_id := _started(exchange):
            self._jobs.pop(job_id, None)
            self._jobs[job_id] = Job(job_id, call_line(exchange))
        return bool(job_id)

    def _forget(self, ids: list[str]) -> None:
        for job_id in ids:
            self._jobs.pop(job_id, None)


def _started(exchange: Exchange) -> str:
    if not exchange.output or exchange.failed:
        return ""
    text = _edges(exchange.output.block.text)
    in_shell = "&" in exchange.command and _IN_SHELL.search(exchange.command[-200:])
    if in_shell and (number := _SHELL_JOB.search(text)):
        return number[1]
    lowered = text.lower()
    # A command that outlasts its time is left running too, though nobody asked for that.
    is_running = "id" in lowered and _RUNS.search(lowered)
    is_meant = in_shell or _asks_for_a_job(exchange) or _LAUNCHED.match(lowered)
    if not (is_running or is_meant) or (not in_shell and _has_ended(text[:_EDGE])):
        return ""
    # The line that says that it runs has the right id, if there are several.
    lines = [line for line in text.splitlines() if _RUNS.search(line.lower())]
    lines += [text] * bool(is_meant or text.startswith("{"))
    ids = [found for line in lines for found in _ID.findall(line) if not found.isalpha()]
    ids += [found for line in lines for found in _WORD_AS_ID.findall(line)]
    return ids[0] if ids and (is_meant or not _has_ended(text)) else ""


def _asks_for_a_job(exchange: Exchange) -> bool:
    return bool(_STARTS.search(exchange.tool)) or any(
        (value in (True, "true") and _DETACHES.search(key)) or value in ("async", "background")
        for key, value in exchange.arguments.items()
    )


def _has_ended(text: str) -> bool:
    """The first word on a job's state counts: what follows is the job's own output."""
    text = text.lower()
    ended, runs = _ENDED.search(text), _RUNS.search(text)
    return bool(ended) and not (ended and runs and runs.start() < ended.start())


def _edges(text: str) -> str:
    return text if len(text) <= 2 * _EDGE else f"{text[:_EDGE]}\n{text[-_EDGE:]}"


def _ids_among(exchange: Exchange) -> list[str]:
    """The arguments that may be a job's id. A short one may be a count, unless called an id."""
    return [
        str(each)
        for key, value in exchange.arguments.items()
        for each in (value[:_MOST_JOBS] if isinstance(value, list) else [value])
        if isinstance(each, str | int)
        if re.search(r"(?i)ids?$|session|job|task", key) or 5 < len(str(each)) <= 64
    ]
