from pathlib import Path

from tests.adapters.conformance import Inline, Paused, runs_of
from tests.adapters.frameworks import FRAMEWORKS, matrix


class TestInline(Inline):
    rig = runs_of(FRAMEWORKS)


class TestPaused(Paused):
    rig = runs_of([framework for framework in FRAMEWORKS if framework.pause])


def test_the_docs_show_this_suites_matrix():
    page = (Path(__file__).parents[2] / "docs/reference/adapters.md").read_text(encoding="utf-8")
    assert f"\n\n{matrix()}\n\n" in page, "paste `python -m tests.adapters.frameworks` into it"
