"""A page's style sheets as one flat list of the rules that apply on a desktop screen."""

from __future__ import annotations

import re
from base64 import b64decode
from typing import NamedTuple
from urllib.parse import unquote

from agentguard.guards.html.css import conditions
from agentguard.guards.html.css.colors import color
from agentguard.guards.html.css.properties import Reader, is_dark
from agentguard.guards.html.css.syntax import declarations, normalize, split
from agentguard.guards.html.css.values import length, number
from agentguard.guards.html.memo import Memo
from agentguard.guards.html.parser import Element, Node

_AT_RULE = re.compile(r"@([\w-]*)(.*)", re.S)
_SCOPE = re.compile(r"\s*\((.*?)\)\s*(?:to\b|$)", re.S)
_DATA_IMPORT = re.compile(
    r"""@import\s*(?:url\(\s*)?(?:"(data:[^"]*+)|'(data:[^']*+)|(data:[^)]*+))""", re.I
)
_SYNTAXES: dict[str, Reader] = {
    **dict.fromkeys(("<number>", "<integer>", "<percentage>"), number),
    **dict.fromkeys(("<length>", "<length-percentage>"), length),
    "<color>": color,
}
_MAX_SELECTOR = 20_000
_MAX_NESTING = 32
# Layers are ordered by their paths. What is in no further layer comes after those that are.
_UNLAYERED = 1 << 30


class RuleContext(NamedTuple):
    """What the blocks around a rule say about it."""

    selector: str = ""
    # A browser may or may not apply the rule. Then it can hide, but it cannot show again.
    doubtful: bool = False
    layer: tuple[int, ...] = (_UNLAYERED,)
    keyframes: str = ""
    skipped: bool = False
    registers: str = ""  # The name in an `@property`


class Registered(NamedTuple):
    """What an `@property` says of a variable."""

    initial: str | None
    inherits: bool


_TOP = RuleContext()
_SKIPPED = RuleContext(skipped=True)
Rule = tuple[str, str, RuleContext]


class Sheet:
    """`rules` holds the selectors, the declarations and the context of each, in order."""

    def __init__(self) -> None:
        self.rules: list[Rule] = []
        self.last_frames: dict[str, str] = {}
        self.properties: dict[str, Registered] = {}
        # Whether a `<meta>` makes the page dark.
        self.dark = False
        # Whether some of the page's CSS is in other files, and so is unknown.
        self.partial = False
        self._layers: dict[tuple[tuple[int, ...], str], int] = {}
        self._media = Memo(conditions.media)

    def add_links(self, root: Node) -> None:
        """A linked sheet can be read only if it is a data URL."""
        for link in root.select("link[rel*=stylesheet i]"):
            if (link.attr("href") or "").lstrip()[:5].lower() == "data:":
                self.add_element(link)
            else:
                self.partial = True
        self.partial = self.partial or bool(root.select("link[as=style]"))
        if schemes := root.select("meta[name=color-scheme i]"):
            self.dark = is_dark(schemes[0].attr("content") or "")

    def add_element(self, element: Element) -> None:
        """Add a `<style>`, or a `<link>` to a data URL."""
        linked = element.tag == "link"
        if (element.attr("type") or "text/css").lower() != "text/css" and not linked:
            return
        media = element.attr("media")
        applies = self._media[normalize(media)] if media else True
        if applies is not False:
            # Of several titled sheets, a browser uses one.
            doubtful = not applies or linked or bool(element.attr("title") and self.rules)
            css = _data(element.attr("href") or "") if linked else element.text
            self.add(css, RuleContext(doubtful=doubtful))

    def add(self, css: str, top: RuleContext = _TOP, *, imports: bool = True) -> None:
        if imports and "@" in css and "@import" in css[:20_000].lower():
            self.partial = True
            for found in _DATA_IMPORT.finditer(css):
                self.add(
                    _data(found[found.lastindex or 0]), RuleContext(doubtful=True), imports=False
                )
        stack = [top]
        context, flat, stray = top, True, ""
        append = self.rules.append
        for chunk in normalize(css).split("}"):
            head, brace, body = chunk.partition("{")
            if brace and "{" not in body:
                if flat and "@" not in head:
                    append((head, body, context))
                    continue
                if context.skipped:
                    continue
            *heads, body = (stray + chunk).split("{")
            for head in heads:
                stack.append(self._open(head, stack[-1], len(stack)))
            self._declare(body, stack[-1])
            # A brace that closes nothing spoils the selector that follows it.
            stray = "" if len(stack) > 1 else "\x00"
            if not stray:
                stack.pop()
            context = stack[-1]
            flat = not (stray or context.selector or context.keyframes or context.skipped)

    def _declare(self, body: str, context: RuleContext) -> None:
        if context.skipped:
            return
        if context.registers:
            self._register(context.registers, body)
        elif context.keyframes:
            if context.selector:
                self.last_frames[context.keyframes] = body
        elif context.selector:
            if ":" in body:
                self.rules.append((context.selector, body, context))
        elif "@" in body:
            self._statements(body, context)

    def _register(self, name: str, body: str) -> None:
        """A browser ignores an `@property` that lacks a part."""
        given = {key: value for key, value, _ in declarations(body)}
        initial, inherits = given.get("initial-value"), given.get("inherits", "").lower()
        syntax = given.get("syntax", "")
        complete = syntax.startswith(("'", '"')) and inherits in ("true", "false")
        if complete and _fits(initial, syntax[1:-1].strip()):
            self.properties[name] = Registered(initial, inherits == "true")

    def _statements(self, text: str, context: RuleContext) -> str:
        """Take in the at-rules that end with a semicolon, and return what follows them."""
        parts = text.replace("<!--", " ").replace("-->", " ").split(";")
        for index, part in enumerate(parts[:-1]):
            if not (statement := _AT_RULE.match(part.strip())):
                return ";".join(parts[index:])
            if statement[1].lower() == "layer":
                for name in statement[2].split(","):
                    self._layer(name, context)
        return parts[-1]

    def _open(self, head: str, context: RuleContext, depth: int) -> RuleContext:
        if context.skipped or context.registers or depth > _MAX_NESTING:
            return _SKIPPED
        if context.keyframes:
            offsets = {offset.strip().lower() for offset in head.split(",")}
            return context._replace(selector="to") if offsets & {"to", "100%"} else _SKIPPED
        if context.selector:
            before, _, head = head.rpartition(";")
            self._declare(before, context)
        elif ";" in head or "--" in head:
            head = self._statements(head, context)
        head = head.strip()
        if at_rule := _AT_RULE.match(head):
            return self._at_rule(at_rule[1].lower(), at_rule[2].strip(), context)
        return _nested(head, context)

    def _at_rule(self, name: str, prelude: str, context: RuleContext) -> RuleContext:
        applies: bool | None = None
        if name == "media":
            applies = self._media[prelude]
        elif name == "supports":
            applies = conditions.supports(prelude)
        elif name == "layer":
            return context._replace(layer=self._layer(prelude, context))
        elif name in ("keyframes", "-webkit-keyframes"):
            return RuleContext(keyframes=prelude.strip("\"'").lower() or "none")
        elif name == "property" and not context.doubtful and not context.selector:
            return RuleContext(registers=prelude)
        elif name == "scope":
            root = _SCOPE.match(prelude)
            context = _nested(root[1], context) if root else context
        elif name != "container":
            return _SKIPPED
        if applies is None:
            return context._replace(doubtful=True)
        return context if applies else _SKIPPED

    def _layer(self, name: str, context: RuleContext) -> tuple[int, ...]:
        path = context.layer[:-1]
        for part in (name.strip() or f" {len(self._layers)}").split(".")[:_MAX_NESTING]:
            path += (self._layers.setdefault((path, part), len(self._layers)),)
        return (*path, _UNLAYERED)


def _nested(head: str, context: RuleContext) -> RuleContext:
    if not head:
        return _SKIPPED
    if parent := context.selector:
        parts = [
            part if "&" in part else f"& {part}" for part in split(head.replace(":scope", "&"), ",")
        ]
        head = ",".join(parts)
        if head.count("&") * len(parent) > _MAX_SELECTOR:
            # Too long to spell out. Any ancestor will do, and the rule may only hide.
            return context._replace(selector=head.replace("&", ":is(*)"), doubtful=True)
        head = head.replace("&", f":is({parent})")
    return RuleContext(head, context.doubtful, context.layer)


def _fits(value: str | None, syntax: str) -> bool:
    if value is None:
        return syntax == "*"
    read = _SYNTAXES.get(syntax)
    return read is None or read(value.lower()) is not None


def _data(url: str) -> str:
    kind, _, content = url.partition(",")
    if not kind.rstrip().lower().endswith(";base64"):
        return unquote(content)
    try:
        return b64decode(unquote(content) + "==").decode(errors="replace")
    except ValueError:
        return ""
