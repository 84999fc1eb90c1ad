"""What a current Chromium answers to `@supports`. `None` is an answer that is not known here."""

from __future__ import annotations

import re

from agentguard.guards.html.css import selectors
from agentguard.guards.html.css.properties import SOURCES

_SIZE = r"(?:0|[0-9]*\.?[0-9]+(?:px|r?em|%|ch|[dsl]?v[wh]|cq[wih]))"
_ALIGN = "normal|stretch|center|start|end|flex-start|flex-end"
# The properties that pages test for, beside those that the cascade reads, and their usual values.
_VALUES = {
    "accent-color caret-color": r"auto|red|blue|black|white|#[0-9a-f]{3}|#[0-9a-f]{6}",
    "align-content align-items align-self justify-content place-items place-content": _ALIGN,
    "anchor-name position-anchor": r"--[-\w]+",
    "animation-timeline": r"auto|none|(?:scroll|view)\(\)|--[-\w]+",
    "appearance -webkit-appearance": "none|auto",
    "aspect-ratio": r"auto|[0-9]*\.?[0-9]+(?: ?/ ?[0-9]*\.?[0-9]+)?",
    "backdrop-filter": r"none|blur\((?:0|[0-9.]+(?:px|r?em))?\)",
    "border-radius column-gap gap grid-gap row-gap": rf"{_SIZE}",
    "box-sizing": "border-box|content-box",
    "column-count order z-index -webkit-line-clamp": "[1-9][0-9]*",
    "container-type": "normal|size|inline-size",
    "field-sizing": "content|fixed",
    "flex flex-grow flex-shrink": "[0-9]+",
    "flex-wrap": "nowrap|wrap|wrap-reverse",
    "font-variation-settings font-feature-settings": "normal",
    "hyphens": "none|manual|auto",
    "initial-letter": "normal|[1-9]",
    "interpolate-size": "allow-keywords|numeric-only",
    "isolation": "auto|isolate",
    "mask mask-image -webkit-mask -webkit-mask-image": r"none|url\(.*\)",
    "mix-blend-mode background-blend-mode": "normal|multiply|screen|overlay|difference",
    "object-fit": "fill|contain|cover|none|scale-down",
    "overscroll-behavior": "auto|contain|none",
    "pointer-events touch-action": "auto|none",
    "rotate": "none|-?[0-9]+(?:deg|turn)",
    "scroll-behavior": "auto|smooth",
    "scroll-snap-align": "none|start|end|center",
    "scroll-snap-type": "none|(?:x|y|both|block|inline)(?: mandatory| proximity)?",
    "scrollbar-gutter": "auto|stable",
    "scrollbar-width": "auto|thin|none",
    "shape-outside": rf"none|circle\({_SIZE}?\)",
    "text-wrap": "wrap|nowrap|balance|pretty",
    "transform-style": "flat|preserve-3d",
    "transition-behavior": "normal|allow-discrete",
    "view-transition-name": "(?!auto)[a-z][-a-z]*",
    "writing-mode": "horizontal-tb|vertical-rl|vertical-lr",
    # The cascade takes any value for these, so it cannot tell a valid one.
    "color-scheme": "normal|light|dark|light dark|dark light",
    "flex-direction flex-flow": "row|column",
    "text-decoration text-decoration-line": "none|underline|line-through",
    "user-select -webkit-user-select": "none|auto|text|all",
    "vertical-align": "baseline|top|middle|bottom|sub|super",
    "grid-area grid-row grid-row-start grid-column grid-column-start": "auto|[1-9]",
}
_IS_VALID = {
    name: re.compile(rf"{values}|inherit|initial|unset").fullmatch
    for names, values in _VALUES.items()
    for name in names.split()
}
# Pages test for these to find Safari.
_ABSENT = frozenset({"-webkit-touch-callout", "-webkit-overflow-scrolling", "hanging-punctuation"})


def has_declaration(name: str, value: str) -> bool | None:
    if name in _ABSENT:
        return False
    if name in _IS_VALID:
        return True if _IS_VALID[name](value) else None
    readers = (sources[name] for sources in SOURCES.values() if name in sources)
    return True if any(read(value) is not None for read in readers) else None


def has_selector(text: str) -> bool | None:
    if "-moz-" in text or "-ms-" in text:
        return False
    return True if "," not in text and selectors.is_accepted(text) else None
