"""VS Code's server with the packed extension, and its windows in Chromium."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote

import psutil
from playwright.sync_api import expect

from tests.daemons import ROOT, wait_until

SETTINGS = {
    "telemetry.telemetryLevel": "off",
    "update.mode": "none",
    "extensions.autoCheckUpdates": False,
    "extensions.autoUpdate": False,
    "workbench.enableExperiments": False,
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.colorTheme": "Default Light Modern",
    "files.autoSave": "off",
    "git.enabled": False,
    "editor.minimap.enabled": False,
    "editor.quickSuggestions": {"other": "off"},
    "editor.suggestOnTriggerCharacters": False,
    "terminal.integrated.gpuAcceleration": "off",
    "terminal.integrated.stickyScroll.enabled": False,
    "terminal.integrated.initialHint": False,
    "remote.autoForwardPorts": False,
}


class Server:
    def __init__(self, home, env):
        programs = Path(os.environ["CTXD_TEST_CODE_SERVER"])
        data, log = home / "data", home / "server.log"
        (data / "User").mkdir(parents=True)
        (data / "User/settings.json").write_text(json.dumps(SETTINGS))
        (home / ".bashrc").write_text("PS1='$ '\n")
        shutil.copytree(ROOT / "clients/vscode/build/author", data / "extensions/test.author-0.0.1")
        env = env | {
            "HOME": str(home),
            "SHELL": "/bin/bash",
            "PATH": f"{programs}:/usr/bin:/bin",
            "EXTENSIONS_GALLERY": "{}",
        }
        command = [programs / "code-server", "--user-data-dir", data]
        command += ["--extensions-dir", data / "extensions"]
        subprocess.run(
            [*command, "--install-extension", ROOT / "dist/ctxd.vsix"], env=env, check=True
        )
        quiet = ["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"]
        with log.open("w") as output:
            serve = [*command, *quiet, "--auth", "none", "--bind-addr", "127.0.0.1:0"]
            self._process = psutil.Popen(serve, env=env, stdout=output, stderr=output)
        listening = re.compile(r"listening on (http://127\S+)")
        self.url = wait_until(lambda: listening.search(log.read_text()), 90)[1]

    def close(self):
        for process in [self._process, *self._process.children(recursive=True)]:
            if process.is_running():
                process.kill()


class Window:
    """It is driven as a user drives it, and read from the screen."""

    def __init__(self, page, server, folder):
        self.page, self.folder = page, folder
        page.goto(f"{server.url}?folder={quote(str(folder))}")
        self.meter = page.locator('[id="ctxd.ctxd.meter"]')
        self.notices = page.locator(".notifications-toasts")
        self.summary = page.locator('.monaco-editor[data-uri^="ctxd:"] .view-lines')
        expect(self.meter).to_be_visible(timeout=60_000)

    def choose(self, label, typed=None):
        """In the list that is open."""
        box = self.page.locator(".quick-input-widget")
        expect(box.locator("input[type=text]")).to_be_focused()
        self.page.keyboard.insert_text(typed or label)
        expect(box.locator(".monaco-list-row.focused")).to_contain_text(label)
        self.page.keyboard.press("Enter")

    def run(self, command):
        # VS Code shows no toast for the fourth notice in 800 ms.
        self.page.wait_for_timeout(850)
        self.page.keyboard.press("F1")
        self.choose(command)

    def open(self, path):
        self.page.keyboard.press("Control+P")
        self.choose(Path(path).name, str(self.folder / path))
        expect(self._editor(path)).to_have_class(re.compile(r"\bfocused\b"))

    def text(self, path):
        return self._editor(path).locator(".view-lines")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type(self, text):
        self.page.keyboard.type(text)

    def open_terminal(self):
        self.run("Terminal: Create New Terminal")
        terminal = self.page.locator(".terminal-wrapper.active .xterm-rows").first
        expect(terminal).to_contain_text("$")
        return terminal

    def _editor(self, path):
        return self.page.locator(f'.monaco-editor[data-uri$="/{Path(path).name}"]')
