"""What sanitized HTML may hold, and what becomes of every other element."""

from __future__ import annotations

from typing import NamedTuple

import nh3

SCHEMES = frozenset({"http", "https", "mailto", "tel"})

# Where an element stands. One that a parser would not accept there is written without its tags,
# so that the output parses to the tree that was written.
PRE, PARAGRAPH, HEADING, ITEM, TERM, LINK, BUTTON, FORM, RUBY, READING = (1 << n for n in range(10))
_FIRST_FORMAT = 10
_NEW_LIST = ITEM | TERM
_NEW_CELL = _NEW_LIST | HEADING | LINK

# What an element puts between its neighbours. The greatest one wins.
NOTHING, SPACE, BREAK, EDGE = range(4)


class Shape(NamedTuple):
    tag: str
    start: str
    end: str
    gap: int  # `EDGE` for a block
    not_in: int
    sets: int
    keeps: int


def _shape(tag: str, gap: int, not_in: int = 0, sets: int = 0, clears: int = 0) -> Shape:
    return Shape(tag, f"<{tag}>", f"</{tag}>", gap, not_in, sets, ~clears)


_FORMATS = "b strong i em code kbd samp del ins s mark q sub sup".split()
_SECTIONS = """
    article aside blockquote details dl fieldset figcaption figure footer header legend main nav
    ol section summary ul
""".split()
HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")

SHAPES = {
    shape.tag: shape
    for shape in (
        *(_shape(tag, NOTHING, 1 << n, 1 << n) for n, tag in enumerate(_FORMATS, _FIRST_FORMAT)),
        *(_shape(tag, EDGE, PARAGRAPH, clears=_NEW_LIST) for tag in _SECTIONS),
        *(_shape(tag, EDGE, PARAGRAPH | HEADING, HEADING) for tag in HEADINGS),
        *(_shape(tag, EDGE, PARAGRAPH | TERM, TERM) for tag in ("dt", "dd")),
        *(_shape(tag, EDGE) for tag in ("table", "thead", "tbody", "tfoot", "tr")),
        *(_shape(tag, EDGE, clears=_NEW_CELL) for tag in ("td", "th", "caption")),
        *(_shape(tag, NOTHING) for tag in ("abbr", "label", "span", "time")),
        _shape("dialog", EDGE, PARAGRAPH),
        _shape("p", EDGE, PARAGRAPH, PARAGRAPH),
        _shape("li", EDGE, PARAGRAPH | ITEM, ITEM),
        _shape("pre", EDGE, PARAGRAPH | PRE, PRE),
        _shape("form", EDGE, PARAGRAPH | FORM, FORM),
        _shape("a", NOTHING, LINK, LINK),
        _shape("button", NOTHING, BUTTON, BUTTON),
        _shape("ruby", NOTHING, RUBY, RUBY),
        _shape("rt", NOTHING, READING, READING),
    )
}
RENAMED = {"menu": "ul", "dir": "ul", "xmp": "pre", "listing": "pre", "plaintext": "pre"}
RENAMED |= {"strike": "s", "tt": "code", "acronym": "abbr"}
# Blocks that mean nothing. A line break stands where they began and ended.
WRAPPERS = ("div", "address", "center", "hgroup", "search", "marquee", "option", "optgroup")

# Elements that go with their content, and the kind they are counted as.
DROPPED = {
    "script": "scripts",
    "style": "styles",
    "svg": "graphics",
    "canvas": "graphics",
    **dict.fromkeys(("applet", "audio", "embed", "frame", "iframe", "object", "video"), "embeds"),
    **dict.fromkeys(("annotation", "annotation-xml", "datalist", "mphantom", "rp"), ""),
    **dict.fromkeys(("head", "noembed", "noframes", "noscript", "template", "title"), ""),
}

LANDMARKS = {
    "navigation": "nav",
    "main": "main",
    "banner": "header",
    "contentinfo": "footer",
    "complementary": "aside",
    "dialog": "dialog",
    "alertdialog": "dialog",
    "article": "article",
}
# Roles that make a plain element a control.
WIDGETS = frozenset(
    """
    button checkbox combobox link menuitemcheckbox menuitemradio radio searchbox slider spinbutton
    switch tab textbox
    """.split()
)
STATES = ("aria-checked", "aria-expanded", "aria-pressed", "aria-selected")

_FIELD = {"id", "name", "form", "disabled", "required"}
_SUBMITTER = {"type", "value", "formaction", "formmethod"}
ATTRIBUTES = {
    "*": {"aria-label", "role", *STATES},
    "a": {"href"},
    "abbr": {"title"},
    "button": _FIELD | _SUBMITTER,
    "details": {"open"},
    "dialog": {"open"},
    "fieldset": {"disabled"},
    "form": {"action", "method", "id"},
    "img": {"alt", "src"},
    "input": _FIELD | _SUBMITTER | {"placeholder", "checked", "readonly", "min", "max", "multiple"},
    "label": {"for"},
    "li": {"value"},
    "ol": {"start", "reversed"},
    "optgroup": {"label"},
    "option": {"value", "selected", "disabled"},
    "select": _FIELD | {"multiple"},
    "td": {"colspan", "rowspan"},
    "textarea": _FIELD | {"placeholder", "readonly"},
    "th": {"colspan", "rowspan"},
    "time": {"datetime"},
}
VOID = frozenset({"br", "hr", "img", "input"})
TAGS = frozenset({*SHAPES, *VOID, "title", "select", "optgroup", "option", "textarea"})


def last_gate(*, refs: bool) -> nh3.Cleaner:
    """An independent parser and allow-list. Never give it raw input: it can exhaust the process."""
    everywhere = ATTRIBUTES["*"] | ({"data-ref"} if refs else set())
    return nh3.Cleaner(
        tags=set(TAGS),
        attributes=ATTRIBUTES | {"*": everywhere},
        url_schemes=set(SCHEMES),
        link_rel=None,
    )
