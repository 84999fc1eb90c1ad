"""Notifications, through stand-ins for the desktop's programs."""

import json
import os
import sys

import pytest

from agentguard.browser.panel import Panel
from agentguard.browser.panel.notify import Announcer, desktop_notifier
from tests.browser.panel.client import poll
from tests.support import eventually

FAKE = f"""#!{sys.executable}
import json, os, sys
with open(sys.argv[0] + ".new", "w") as file:
    json.dump([sys.argv[1:], os.environ.get("AGENTGUARD_BODY")], file)
os.replace(sys.argv[0] + ".new", sys.argv[0] + ".called")
"""


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    if os.name != "posix":
        pytest.skip("the stand-in is a script")

    def install(name, folder=None):
        program = (folder or tmp_path_factory.mktemp("bin")) / name
        program.write_text(FAKE)
        program.chmod(0o700)
        monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
        return program.with_suffix(".called")

    return install


def test_a_request_notifies_with_no_page_open(gate, ask, install, monkeypatch, tmp_path):
    called, planted = install("notify-send"), install("notify-send", tmp_path)
    monkeypatch.setattr(sys, "platform", "linux")
    with Panel(gate):
        ask("mail", gate.session(agent="-u $(id) <b>\\074\u202e"), to="private@example.com")
        eventually(called.exists)
    assert json.loads(called.read_text())[0][-3:] == [
        "--",
        "agentguard: approval needed",
        r"-u $(id) &lt;b&gt;\\074\\u202e asks to use mail.",
    ]
    assert not planted.exists()


@pytest.mark.parametrize(("platform", "name"), [("darwin", "osascript"), ("win32", "powershell")])
def test_the_text_is_never_part_of_a_script(platform, name, install, monkeypatch, tmp_path):
    called = install(name)
    with monkeypatch.context() as patch:
        patch.setattr(
            "agentguard.browser.panel.notify.sys", type("sys", (), {"platform": platform})
        )
        notifier = desktop_notifier(str(tmp_path))
    text = "\" & 'quoted'; $(text)"
    notifier("title", text)
    arguments, variable = json.loads(called.read_text())
    assert [each for each in (*arguments, variable) if each and "quoted" in each] == [text]
    assert (variable == text) == (platform == "win32")


def test_a_burst_is_one_notification_and_no_request_has_two():
    sent = []
    announcer = Announcer(lambda title, body: sent.append(body))
    waiting = {str(number): (None, "mail") for number in range(50)}
    for each in (waiting, waiting, {**waiting, "new": ("bot", "pay")}, {}):
        announcer.announce(each)
    assert sent == ["An agent asks to use mail. And 49 more.", "bot asks to use pay."]


def test_the_page_is_told_when_the_desktop_cannot_notify(gate, ask):
    def broken(title, body):
        raise OSError("no desktop")

    with Panel(gate, notify=broken) as panel:
        assert poll(panel)["state"]["notifies"]
        ask("mail", to="ann")
        eventually(lambda: not poll(panel)["state"]["notifies"])
        assert len(poll(panel)["state"]["waiting"]) == 1
