import os
import shutil
import sqlite3
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path

import pytest

from agentguard.checkpoints import history, scan
from agentguard.checkpoints.database import CheckpointError, file_for
from agentguard.checkpoints.undo import Undo
from tests.checkpoints.support import Workspace


def test_everything_comes_back_byte_for_byte(repository):
    repository.write({".gitignore": "*.log\n", ".gitattributes": "* text=auto\n", "x.log": "log"})
    repository.sh(
        r"printf 'a\r\n' > crlf; mkdir empty; git init -q inner; chmod 751 a.txt;"
        "git branch node_modules/x; head -c 9000000 /dev/urandom > pieces"
    )
    before = repository.picture()
    with repository.call():
        assert repository.picture() == before
        shutil.rmtree(repository.root)
    repository.undo()
    assert repository.picture() == before


def test_an_edit_since_is_kept_and_named_unless_overwritten(space):
    id = space.run("echo agent | tee a.txt src/b.py; mkdir new; touch new/made")
    space.write({"a.txt": "mine", "new/mine": "mine"})
    assert list(space.undo().conflicts) == ["a.txt"]
    assert space.sh("cat a.txt src/b.py; ls new") == "minetwo\nmine\n"
    space.undo(id, overwrite=True)
    assert space.sh("cat a.txt src/b.py; ls new") == "one\ntwo\nmine\n"
    space.undo(space.last_undo.id)
    assert (space / "a.txt").read_text() == "mine"


def test_going_back_several_calls_keeps_the_edits_between_them(space):
    first = space.run("rm a.txt")
    space.write({"src/b.py": "mine"})
    space.run("rm -r src/deep")
    space.undo(first)
    assert space.sh("cat a.txt src/b.py src/deep/c.py") == "one\nminethree\n"


def test_what_a_background_process_did_between_calls_can_be_undone_by_its_id(space):
    space.run("true")
    space.sh("rm -r src")
    space.run("true")
    assert space.undo() is None
    with space.opened() as past:
        (between,) = (each for each in past.newest_first() if each.kind == "between")
    space.undo(between.id)
    assert (space / "src/deep/c.py").exists()


def test_a_call_that_names_its_paths_answers_for_no_others(space):
    space.run("true")
    with space.call(["src/new/d.py"]):
        space.write({"src/new/d.py": "agent", "a.txt": "mine", "src/deep/c.py": "mine"})
    space.undo()
    assert space.sh("cat a.txt src/deep/c.py; ls src") == "minemineb.py\ndeep\n"


def test_a_call_whose_end_is_not_seen_lasts_until_the_next(space):
    space.run("true")
    before = space.picture()
    with space.opened() as past:
        past.begin("", "no end")
    space.sh("rm src/deep/c.py")
    with space.call(["a.txt"]):
        space.write({"a.txt": "new"})
    assert [[step.path for step in space.undo().steps] for _ in "12"] == [
        ["a.txt"],
        ["src/deep/c.py"],
    ]
    assert space.picture() == before


def test_no_link_is_followed(space, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    id = space.run("rm src/b.py")
    space.sh(f"rm -r src; ln -s {outside} src")
    assert list(space.undo(id, overwrite=True).conflicts) == ["src/b.py"]
    assert not os.listdir(outside)


def test_objects_that_are_spoilt_in_place_come_back(repository):
    time.sleep(0.03)
    repository.run("true")
    before = repository.picture()
    repository.run("for f in .git/objects/??/*; do chmod u+w $f; : > $f; done")
    repository.undo()
    assert repository.picture() == before


def test_git_status_since_is_no_conflict(repository):
    repository.run("echo 1 >> a.txt; git commit -qam second")
    repository.run("echo 2 >> a.txt; git commit -qam third")
    for _ in range(2):
        index = (repository / ".git/index").read_bytes()
        repository.sh("touch -d 2001-01-01 a.txt; git status")
        assert (repository / ".git/index").read_bytes() != index
        assert not repository.undo().conflicts
    assert repository.sh("git log --format=%s; git status -s; git fsck") == "first\n"


@pytest.mark.parametrize(
    ("since", "log"),
    [
        ("git commit -q --allow-empty -m mine", "mine agent first"),
        ("git switch -qc other; git commit -q --allow-empty -m mine", "mine agent first"),
        ("git tag kept", "agent first"),
        ("git gc -q", "agent first"),
    ],
)
def test_a_repository_that_was_used_since_stays_whole(repository, since, log):
    repository.run("echo 1 > new; git add new; git commit -qm agent")
    repository.sh(since)
    repository.undo()
    subjects = repository.sh("git fsck --no-dangling; git log --all --topo-order --format=%s")
    assert subjects.split() == log.split()


def test_what_is_left_out_is_named_and_left_alone(tmp_path):
    space = Workspace(tmp_path / "project", max_file_bytes=10)
    space.write({"big": "x" * 11, "node_modules/m": "", "env/code.py": "", ".git/pack": "y" * 11})
    space.write({"venv/pyvenv.cfg": ""})
    space.run("rm -r big node_modules env venv .git; seq 100 > grown")
    plan = space.undo()
    assert [each.path for each in plan.left_out] == ["big", "grown", "node_modules", "venv"]
    assert sorted(os.listdir(space.root)) == [".git", "env", "grown"]
    assert (space / ".git/pack").read_text() == "y" * 11


def test_what_is_left_out_is_moved_back(tmp_path):
    space = Workspace(tmp_path / "project", max_file_bytes=10)
    space.write({"web/big": "x" * 11, "web/node_modules/m": "m", "web/a": "a"})
    before = space.picture()
    first = space.run("mv web front")
    space.run("mkdir apps; mv front apps")
    space.undo(first)
    assert space.picture() == before


@pytest.mark.parametrize("killed", [False, True])
def test_a_large_file_that_cannot_be_moved_back_stays(tmp_path, monkeypatch, killed):
    space = Workspace(tmp_path / "project", max_file_bytes=10)
    space.write({"big": "x" * 11, "small": "s"})
    first = space.run("rm small")
    space.run("mv big small")
    with space.opened() as past:
        undo = Undo(past, first)
        space.write({"big": "mine"})
        if killed:
            with monkeypatch.context() as patch, pytest.raises(SystemExit):
                patch.setattr("agentguard.checkpoints.undo.restore", lambda *_: sys.exit())
                undo.carry_out(undo.plan)
            undo = Undo(past)
        _, failed = undo.carry_out(undo.plan)
    assert space.sh("cat big small") == "mine" + "x" * 11
    assert "small" in failed


def test_caches_alone_are_no_change_and_go_with_their_folder(space):
    space.run("mkdir pkg; touch pkg/a.py")
    space.run("mkdir pkg/__pycache__; touch pkg/__pycache__/a.pyc")
    space.undo()
    assert not (space / "pkg").exists()


def test_the_oldest_go_first_and_the_file_stays_within_its_size(tmp_path):
    space = Workspace(tmp_path / "project", max_bytes=1 << 20)
    ids = [space.run("head -c 200000 /dev/urandom > data") for _ in range(9)]
    assert os.path.getsize(file_for(str(space.root))) < 1.1 * (1 << 20)
    with pytest.raises(CheckpointError, match="no checkpoint"):
        space.undo(ids[0])
    data = (space / "data").read_bytes()
    space.run("rm data")
    space.undo()
    assert (space / "data").read_bytes() == data


def test_a_call_that_floods_the_workspace_can_be_undone(tmp_path):
    space = Workspace(tmp_path / "project", max_bytes=1 << 20)
    space.write({"work": "mine"})
    space.run("rm work; for n in $(seq 20); do head -c 200000 /dev/urandom > $n; done")
    with pytest.raises(CheckpointError, match="holds 3 MB"):
        space.run("true")
    space.undo()
    assert (space / "work").read_text() == "mine"


def test_the_workspace_that_was_used_longest_ago_goes_first(tmp_path, state, monkeypatch):
    monkeypatch.setattr(history, "ALL_WORKSPACES_BYTES", 1 << 20)
    spaces = [Workspace(tmp_path / name, max_bytes=1 << 20) for name in "abc"]
    for space in spaces:
        (space / "data").write_bytes(os.urandom(400_000))
        space.run("true")
    assert {str(file) for file in state.iterdir()} == {file_for(str(s.root)) for s in spaces[1:]}


def test_a_scan_that_runs_out_of_time_goes_on_later(space, monkeypatch):
    space.run("true")
    time.sleep(0.03)
    space.run("true")
    space.write({"src/b.py": "new", "src/deep/c.py": "newer"})
    before, read = space.picture(), scan._Scan._read

    def slow(self, here, name, *more):
        if name == "b.py":
            raise scan._OutOfTime
        return read(self, here, name, *more)

    with monkeypatch.context() as patch, pytest.raises(CheckpointError, match="too long"):
        patch.setattr(scan._Scan, "_read", slow)
        space.run("true")
    space.run("rm -r src")
    space.undo()
    assert space.picture() == before


def test_the_store_is_private_and_has_a_version(space, state):
    space.run("true")
    (file,) = state.iterdir()
    assert (state.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    connection = sqlite3.connect(file)
    connection.execute("PRAGMA user_version = 2")
    connection.close()
    with pytest.raises(CheckpointError, match="has format 2"):
        space.run("true")
    file.write_bytes(b"something else" * 100)
    with pytest.raises(CheckpointError, match="damaged"):
        space.run("true")


def test_a_state_folder_inside_the_workspace_is_not_copied(tmp_path):
    space = Workspace(tmp_path)
    space.run("true")
    space.run("touch made")
    assert [step.path for step in space.undo().steps] == ["made"]


def test_calls_may_run_side_by_side(space):
    before = space.picture()
    threads = [threading.Thread(target=space.run, args=(f"touch {n}",)) for n in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(space.picture()) == len(before) + 6
    while space.undo():
        pass
    assert space.picture() == before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_what_its_owner_has_closed_is_held_all_the_same():
    """As an ordinary user, since nothing is closed to root."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        if pid := os.fork():
            assert os.waitpid(pid, 0)[1] == 0
            return
        try:
            if os.geteuid() == 0:
                os.setgid(65534)
                os.setuid(65534)
            os.environ["XDG_STATE_HOME"] = f"{folder}/state"
            space = Workspace(Path(folder, "project"))
            space.write({"shut/in/a": "1", "fixed/b": "2", "c": "3"})
            space.sh("chmod 0 shut/in/a shut/in shut; chmod 555 fixed")
            space.run("chmod -R u+rwx shut; rm -r shut; echo 4 > fixed/b; chmod 0 c")
            assert not space.undo().conflicts
            assert space.sh("stat -c %a shut fixed; cat c fixed/b") == "0\n555\n32"
            assert space.sh("chmod -R u+rwx .; cat shut/in/a") == "1"
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
