"""Hears of changes in the folders of tracked files. It only says when to look again."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from ctxd.errors import CtxdError
from ctxd.workspace.boundary import Workspace


class Watcher:
    """Watches single folders. Whole trees would use up the system's watches on build output."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._folders: set[Path] = set()
        self._stop = threading.Event()
        self._closed = False
        self._added: deque[str] = deque(maxlen=100)

    def follow(self, workspace: Workspace, paths: Iterable[str]) -> None:
        folders = set()
        for name in {path.rpartition("/")[0] or "." for path in paths} | {"."}:
            with suppress(OSError, CtxdError):
                if (folder := workspace.locate(name)).is_dir():
                    folders.add(folder)
        if folders != self._folders:
            self._stop.set()
            self._folders, self._stop = folders, threading.Event()
            # A stream may be cancelled while its worker is here.
            if folders and not self._closed:
                threading.Thread(target=self._run, args=(folders, self._stop)).start()

    def new_files(self, workspace: Workspace) -> list[str]:
        """Those that have appeared since the last call."""
        names = []
        while self._added:
            with suppress(CtxdError):
                names.append(workspace.name(self._added.popleft()))
        return names

    def close(self) -> None:
        self._closed = True
        self._stop.set()

    def _run(self, folders: set[Path], stop: threading.Event) -> None:
        from watchfiles import Change, watch

        batches = watch(
            *folders, watch_filter=None, debounce=200, step=20, stop_event=stop, recursive=False
        )
        # If a folder has just gone or the system has no watch left, the stream's polling remains.
        with suppress(OSError, RuntimeError):
            for changes in batches:
                self._added.extend(path for change, path in changes if change is Change.added)
                self._wake()
