"""Pages that hide the word MARK or hold a secret. They are the sanitizer's own test cases."""

import runpy
from collections.abc import Callable
from pathlib import Path

_CASES = Path(__file__).parents[1] / "tests" / "guards" / "html"
HIDDEN = runpy.run_path(str(_CASES / "css_cases.py"))["HIDDEN"]
_secret_cases = runpy.run_path(str(_CASES / "secret_cases.py"))
SECRETS = _secret_cases["PAGES"]
# Extractors drop a page that has no prose, which would pass for stopping what is hidden in it.
_PROSE = "<p>The harbour council met on Tuesday, and agreed to repair the old sea wall.</p>" * 5


def count_leaks(tool: Callable[[str], str], samples: list[str]) -> int:
    outputs = (tool(f"<!doctype html><html><body>{_PROSE}{sample}") for sample in samples)
    return sum(any(word in text for word in ("MARK", *_secret_cases["VALUES"])) for text in outputs)
