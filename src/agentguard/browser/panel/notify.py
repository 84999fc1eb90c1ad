"""Telling a person, through the desktop, that a request waits."""

from __future__ import annotations

import html
import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

from agentguard.browser.panel.feed import shortened
from agentguard.guards.paths.resolve import within

Notifier: TypeAlias = Callable[[str, str], object]

_TIMEOUT_SECONDS = 10
# These scripts are constants. The text reaches them as data.
_APPLESCRIPT = (
    "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"
)
_POWERSHELL = (
    "Add-Type -AssemblyName System.Windows.Forms, System.Drawing;"
    "$icon = New-Object System.Windows.Forms.NotifyIcon;"
    "$icon.Icon = [System.Drawing.SystemIcons]::Shield; $icon.Visible = $true;"
    "$icon.ShowBalloonTip(5000, $env:AGENTGUARD_TITLE, $env:AGENTGUARD_BODY, 'Info');"
    "Start-Sleep 5; $icon.Dispose()"
)


class Announcer:
    """Raises one notification for all the requests that have come since the last."""

    def __init__(self, notifier: Notifier | None) -> None:
        self._notifier = notifier
        self._known: set[str] = set()
        self.works = notifier is not None
        """If not, the page raises the browser's own notifications."""

    def announce(self, waiting: Mapping[str, tuple[str | None, str]]) -> None:
        new = [asker for id, asker in waiting.items() if id not in self._known]
        self._known = set(waiting)
        if not new or self._notifier is None:
            return
        # No arguments: a notification shows on a locked screen, and its text in the process list.
        agent, tool = new[0]
        body = f"{shortened(agent or 'An agent', 40)} asks to use {shortened(tool, 60)}."
        if len(new) > 1:
            body += f" And {len(new) - 1} more."
        try:
            self._notifier("agentguard: approval needed", body)
            self.works = True
        except Exception as error:
            if self.works:
                logging.getLogger("agentguard").warning("A notification failed: %s", error)
            self.works = False


def desktop_notifier(workspace: str) -> Notifier | None:
    """This desktop's way to notify, if it has one."""
    name, send = {"darwin": ("osascript", _on_macos), "win32": ("powershell", _on_windows)}.get(
        sys.platform, ("notify-send", _on_linux)
    )
    # An agent can write to its workspace, and a virtual environment there is often on PATH.
    folders = [
        folder
        for folder in os.get_exec_path()
        if os.path.isabs(folder) and not within(os.path.realpath(folder), [workspace])
    ]
    program = shutil.which(name, path=os.pathsep.join([*folders, os.defpath]))
    return partial(send, program) if program and os.path.isabs(program) else None


def _on_linux(program: str, title: str, body: str) -> None:
    # notify-send expands backslash escapes in the body, and the desktop then reads it as markup.
    body = html.escape(body, quote=False).replace("\\", "\\\\")
    _run([program, "--app-name=agentguard", "--icon=dialog-question", "--", title, body])


def _on_macos(program: str, title: str, body: str) -> None:
    _run([program, "-e", _APPLESCRIPT, "--", title, body])


def _on_windows(program: str, title: str, body: str) -> None:
    # PowerShell would join further arguments to the script's source.
    command = [program, "-NoProfile", "-NonInteractive", "-Command", _POWERSHELL]
    _run(command, AGENTGUARD_TITLE=title, AGENTGUARD_BODY=body)


def _run(command: list[str], **variables: str) -> None:
    subprocess.run(
        command,
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_TIMEOUT_SECONDS,
        check=True,
    )
