"""What sanitized HTML may hold, and what becomes of every other element."""

from __future__ import annotations

from typing import NamedTuple

import nh3

SCHEMES = frozenset({"http", "https", "mailto", "tel"})

# Where an element stands. One that a parser would not accept there is written without its tags,
# so that the output parses to the tree that was written.
PRE, PARAGRAPH, HEADING, ITEM, TERM, LINK, BUTTON, FORM, RUBY, READING = (1 << n for n in range(10))
_FIRST_FORMAT = 10
# In a control that takes its name from its icon.
NAMED = 1 << 27
# Where the parser does not collapse white space. The highest bit, so that `>=` tests for it.
UNCOLLAPSED = 1 << 28
_NEW_LIST = ITEM | TERM
_NEW_CELL = _NEW_LIST | HEADING | LINK

# What an element puts between its neighbours. The greatest one wins.
NOTHING, SPACE, BREAK, EDGE = range(4)


# A start tag, an end tag and the rest of a shape, as a plain tuple, which is faster to unpack.
Layout = tuple[str, str, int, int, int, int]


class TagRule(NamedTuple):
    tag: str
    gap: int  # `EDGE` for a block
    not_in: int = 0
    sets: int = 0
    clears: int = 0

    def layout(self, attributes: str) -> Layout:
        tag, gap, not_in, sets, clears = self
        return f"<{tag}{attributes}>", f"</{tag}>", gap, not_in, sets, ~clears


_FORMATS = [
    "b",
    "strong",
    "i",
    "em",
    "code",
    "kbd",
    "samp",
    "del",
    "ins",
    "s",
    "mark",
    "q",
    "sub",
    "sup",
]
_SECTIONS = [
    "article",
    "aside",
    "blockquote",
    "details",
    "dl",
    "fieldset",
    "figcaption",
    "figure",
    "footer",
    "header",
    "legend",
    "main",
    "nav",
    "ol",
    "section",
    "summary",
    "ul",
]
HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")

TAG_RULES = {
    shape.tag: shape
    for shape in (
        *(TagRule(tag, NOTHING, 1 << n, 1 << n) for n, tag in enumerate(_FORMATS, _FIRST_FORMAT)),
        *(TagRule(tag, EDGE, PARAGRAPH, clears=_NEW_LIST) for tag in _SECTIONS),
        *(TagRule(tag, EDGE, PARAGRAPH | HEADING, HEADING) for tag in HEADINGS),
        *(TagRule(tag, EDGE, PARAGRAPH | TERM, TERM) for tag in ("dt", "dd")),
        *(TagRule(tag, EDGE) for tag in ("table", "thead", "tbody", "tfoot", "tr")),
        *(TagRule(tag, EDGE, clears=_NEW_CELL) for tag in ("td", "th", "caption")),
        *(TagRule(tag, NOTHING) for tag in ("abbr", "label", "span", "time")),
        TagRule("dialog", EDGE, PARAGRAPH),
        TagRule("p", EDGE, PARAGRAPH, PARAGRAPH),
        TagRule("li", EDGE, PARAGRAPH | ITEM, ITEM),
        TagRule("pre", EDGE, PARAGRAPH | PRE, PRE | UNCOLLAPSED),
        TagRule("form", EDGE, PARAGRAPH | FORM, FORM),
        TagRule("a", NOTHING, LINK, LINK),
        TagRule("button", NOTHING, BUTTON, BUTTON),
        TagRule("ruby", NOTHING, RUBY, RUBY),
        TagRule("rt", NOTHING, READING, READING),
    )
}
RENAMED = {"menu": "ul", "dir": "ul", "xmp": "pre", "listing": "pre", "plaintext": "pre"}
RENAMED |= {"strike": "s", "tt": "code", "acronym": "abbr"}
# Blocks that mean nothing. A line break stands where they began and ended.
WRAPPERS = ("div", "address", "center", "hgroup", "search", "marquee", "option", "optgroup")

# Elements that go with their content, and the kind they are counted as.
DROPPED = {
    "svg": "graphics",
    **dict.fromkeys(("canvas", "meter", "progress"), "graphics"),
    **dict.fromkeys(("applet", "audio", "embed", "frame", "iframe", "object", "video"), "embeds"),
    **dict.fromkeys(("annotation", "annotation-xml", "datalist", "mphantom", "rp"), ""),
    **dict.fromkeys(("head", "noembed", "noframes", "noscript", "template", "title"), ""),
    **dict.fromkeys(("script", "style"), ""),  # These are counted first, with those in the head.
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
    [
        "button",
        "checkbox",
        "combobox",
        "link",
        "menuitemcheckbox",
        "menuitemradio",
        "radio",
        "searchbox",
        "slider",
        "spinbutton",
        "switch",
        "tab",
        "textbox",
    ]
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
TAGS = frozenset({*TAG_RULES, *VOID, "title", "select", "optgroup", "option", "textarea"})


def last_gate(*, refs: bool) -> nh3.Cleaner:
    """An independent parser and allow-list. Never give it raw input: it can exhaust the process."""
    everywhere = ATTRIBUTES["*"] | ({"data-ref"} if refs else set())
    return nh3.Cleaner(
        tags=set(TAGS),
        attributes=ATTRIBUTES | {"*": everywhere},
        url_schemes=set(SCHEMES),
        link_rel=None,
    )
