"""What sanitized HTML may hold, and what becomes of every other element."""

from __future__ import annotations

import nh3

SCHEMES = frozenset({"http", "https", "mailto", "tel"})

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
TABLE_PARTS = ("caption", "thead", "tbody", "tfoot", "tr", "td", "th")
BLOCKS = frozenset(
    [
        *("article", "aside", "dialog", "footer", "header", "main", "nav", "section"),
        *("blockquote", "details", "fieldset", "figcaption", "figure", "form", "legend", "summary"),
        *("dd", "dl", "dt", "hr", "li", "ol", "p", "pre", "table", "ul"),
        *HEADINGS,
        *TABLE_PARTS,
    ]
)
# One of these inside another of its name says nothing more.
FORMATS = (
    *("b", "strong", "i", "em", "del", "ins", "s", "mark"),
    *("code", "kbd", "samp", "q", "sub", "sup", "ruby", "rt"),
)
INLINES = frozenset({*FORMATS, "a", "abbr", "button", "label", "span", "time"})
FIELDS = ("input", "select", "textarea")
RENAMED = {"menu": "ul", "dir": "ul", "xmp": "pre", "listing": "pre", "plaintext": "pre"}
RENAMED |= {"strike": "s", "tt": "code", "acronym": "abbr"}
# Blocks that mean nothing. A line break stands where they began and ended.
WRAPPERS = ("div", "address", "center", "hgroup", "search", "marquee", "option", "optgroup")
# Whatever starts a line in a page's source.
SOURCE_BLOCKS = BLOCKS | {*WRAPPERS, "body", "br", "dir", "listing", "menu", "plaintext", "xmp"}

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
    "pre": {"class"},
    "select": _FIELD | {"multiple"},
    "td": {"colspan", "rowspan"},
    "textarea": _FIELD | {"placeholder", "readonly"},
    "th": {"colspan", "rowspan"},
    "time": {"datetime"},
}
VOID = frozenset({"br", "hr", "img", "input"})
TAGS = frozenset({*BLOCKS, *INLINES, *VOID, *FIELDS, "title", "optgroup", "option"})


_LINK_GATE = nh3.Cleaner(tags={"a"}, attributes={"a": {"href"}}, link_rel=None)


def is_well_formed(origin: str) -> bool:
    """Whether the last gate can read a scheme and host, which hold no quote or angle bracket."""
    href = origin.replace("&", "&amp;")
    return "href" in _LINK_GATE.clean(f'<a href="{href}">')


def last_gate(*, refs: bool) -> nh3.Cleaner:
    """An independent parser and allow-list. Never give it raw input: it can exhaust the process."""
    everywhere = ATTRIBUTES["*"] | ({"data-ref"} if refs else set())
    return nh3.Cleaner(
        tags=set(TAGS),
        attributes=ATTRIBUTES | {"*": everywhere},
        url_schemes=set(SCHEMES),
        link_rel=None,
    )
