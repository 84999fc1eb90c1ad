import sys
from pathlib import Path

from agentguard import guarded
from tests.support import make_gate


def test_an_allowed_read_crosses_at_most_seven_files_of_the_gate(tmp_path):
    read = guarded(lambda path: "text", gate=make_gate(tmp_path), name="read", reads="path")
    read("a")  # The first call also fills caches.
    files = set()
    sys.setprofile(lambda frame, event, _: files.add(Path(frame.f_code.co_filename)))
    try:
        read("b")
    finally:
        sys.setprofile(None)
    crossed = {file.name for file in files if file.parts[-3:-1] == ("agentguard", "gate")}
    assert "pipeline.py" in crossed
    assert len(crossed) <= 7, crossed
