"""What the scanner remembers must never differ from what is there."""

import os
import random
import shutil
import time
from contextlib import suppress
from pathlib import Path

import pytest

from agentguard.confine import scan
from tests.confine.world import until


def scanner(top, judged=None):
    def judge(path, kind):
        if judged is not None:
            judged.append(os.path.relpath(path, top))
        return "none" if "secret" in path[len(str(top)) :] else "write"

    return scan.ProtectedPathScanner({str(top): "write"}, judge)


def settled(top, judged=None):
    until(lambda: all(scan._stamp(path.lstat()) for path in (top, *top.rglob("*"))))
    kept = scanner(top, judged)
    for _ in range(3):
        kept.scan()
    return kept


@pytest.fixture(params=["stat", "inotify"])
def top(request, tmp_path, monkeypatch):
    for name in "a/b/c", "other/b/c":
        (tmp_path / name).mkdir(parents=True)
    if request.param == "inotify":
        monkeypatch.setattr(scan, "WATCH_FROM", 0)
        if not settled(tmp_path)._watched:
            pytest.skip("needs inotify on a local file system")
    return tmp_path


def test_only_changed_folders_are_listed_again(top):
    judged = []
    kept = settled(top, judged)
    judged.clear()
    (top / "a/b/secret").touch()
    assert list(kept.scan()[0]) == [str(top / "a/b/secret")]
    assert judged == ["a/b", "a/b/secret"]


def test_a_folder_swapped_for_one_with_the_same_names(top):
    (top / "other/b/c/secret").touch()
    kept = settled(top)
    (top / "a").rename(top / "old")
    (top / "other").rename(top / "a")
    assert list(kept.scan()[0]) == [str(top / "a/b/c/secret")]


def test_a_forked_process_does_not_take_the_news(top):
    kept = settled(top)
    (top / "a/b/secret").touch()
    if not (pid := os.fork()):
        os._exit(len(kept.scan()[0]))
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == len(kept.scan()[0]) == 1


def test_a_change_within_one_tick_of_the_clock_is_not_trusted(tmp_path, monkeypatch):
    status = tmp_path.stat()
    monkeypatch.setattr(time, "time_ns", lambda: status.st_ctime_ns + 1000)
    assert scan._stamp(status) is None


def test_a_kept_scanner_agrees_with_a_fresh_one(top, monkeypatch):
    monkeypatch.setattr(scan, "_stamp", lambda s: (s.st_ctime_ns, s.st_ino, s.st_dev))
    chance, kept, found = random.Random(7), scanner(top), 0

    def place():
        names = chance.choices(["a", "b", "c", "secret"], [4, 4, 4, 1], k=chance.randint(1, 4))
        return Path(top, *names)

    changes = [
        lambda: place().mkdir(parents=True),
        lambda: (place() / "secret").touch(),
        lambda: (place() / "secret").touch(),
        lambda: place().rename(place()),
        lambda: place().symlink_to(place()),
        lambda: place().unlink(),
        lambda: shutil.rmtree(place()),
    ]
    for _ in range(80):
        time.sleep(0.011)  # one tick, which the stamp above does not wait out
        for change in chance.choices(changes, k=4):
            with suppress(OSError):
                change()
        protected = kept.scan()
        assert protected == scanner(top).scan()
        found += len(protected[0])
    assert found > 80
