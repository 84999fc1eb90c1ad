"""find: its expression is a small language, whose words are listed in the data."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from itertools import pairwise

from agentguard.core.text import quoted
from agentguard.guards.shell.bash.wrappers import fill
from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.programs import items
from agentguard.guards.shell.roles import ROLES
from agentguard.guards.shell.state import UNKNOWN, ShellPath, Value, unknown
from agentguard.guards.shell.surveys.find_tests import TAKEN, Found, Term
from agentguard.guards.shell.surveys.folders import FolderSearch
from agentguard.guards.shell.surveys.site import Rewrite, Survey

_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_ACTIONS = (*_RUNS, "-delete", "-fprint", "-fprint0", "-fprintf", "-fls", "-files0-from", ";")
_BEFORE_ACTION = re.compile(r" -(?:exec|ok|print)")
_OPERATORS = ("(", ")", "!", ",")
# These leave out so little that a deletion is still of the whole tree.
_BROAD = frozenset(
    items(
        """( ) ! -not -a -and -type -depth -d -xdev -mount -mindepth -maxdepth -print -print0 -true
-follow -delete -exec -execdir -ok -okdir -noleaf -ignore_readdir_race"""
    )
)
_LEADING = ("-H", "-L", "-P", "-E", "-s", "-x", "-O1", "-O2", "-O3", "--")
_PLAIN_OUTPUT = frozenset(("-printf", "-ls", "-help", "--help", "-version", "--version", *_RUNS))

_Term = tuple[str, list[Value]]


def handle_find(call: Invocation) -> None:
    words = call.words[1:]
    while words and words[0].text in _LEADING:
        words = words[1:]
    count = next((at for at, w in enumerate(words) if _starts_expression(w)), len(words))
    roots = words[:count] or [Value(".")]
    for root in roots:
        _check(call, root)
        call.read(root)
    terms = _terms(call, words[count:])
    starts = {root.text[:1] if root.known else root.prefix[:1] for root in roots}
    prefix = starts.pop() if len(starts) == 1 and not starts & {"*", "?", "["} else ""
    for at, (name, values) in enumerate(terms):
        if name == "-delete" or name in _RUNS:
            call.frame.walk.step(len(terms))
            found = Value(
                "{}",
                False,
                prefix=prefix,
                places=_found(call, roots, terms[:at], _tests(terms, {at})),
            )
            if name == "-delete":
                ROLES["delete"](call, found)
            else:
                _execute(call, name, values, found)
    call.output = unknown(origin=call.output.origin)
    if not any(name in _PLAIN_OUTPUT for name, _ in terms):
        printed = next((at for at, (name, _) in enumerate(terms) if "-print" in name), len(terms))
        prints = {at for at, (name, _) in enumerate(terms) if name in ("-print", "-print0")}
        alternatives = any(name in ("-o", "-or", ",") for name, _ in terms)
        places = _found(
            call, roots, terms if alternatives else terms[:printed], _tests(terms, prints)
        )
        call.output = call.output._replace(places=places)


def _starts_expression(word: Value) -> bool:
    return word.known and (word.text in _OPERATORS or (word.text[:1] == "-" and len(word.text) > 1))


def _may_be_action(word: Value) -> bool:
    if word.pattern and not word.many and "[" not in word.pattern and len(word.pattern) < 256:
        return any(fnmatchcase(action, word.pattern) for action in _ACTIONS)
    return not word.exact and word.may_be_flag


def _check(call: Invocation, word: Value) -> None:
    if _may_be_action(word):
        call.raise_to("unknown", f"has the word {quoted(word.text, 40)}, which could be an action")


def _check_count(call: Invocation, word: Value, before_action: bool) -> None:
    """If it turns out to be no word at all, a later value such as `-delete` is an action."""
    if word.many and before_action:
        call.raise_to("unknown", f"has {quoted(word.text, 40)}, which may be no word or several")


def _terms(call: Invocation, words: list[Value]) -> list[_Term]:
    flags, terms, at = call.arguments.program.flags, [], 0
    risky = (w.text in _ACTIONS[:-1] or _may_be_action(w) for w in words)
    last = max((at for at, is_risky in enumerate(risky) if is_risky), default=0)
    while at < len(words):
        word, at = words[at], at + 1
        name, end = word.text, at
        if name in _RUNS:
            while end < len(words) and not _ends_command(words, end):
                # It could be the `;`, which would make actions of the words after it.
                inner = words[end]
                _check_count(call, inner, end < last)
                if inner.many or inner.pattern or end < last:
                    _check(call, inner._replace(prefix=inner.prefix.lstrip(";+{")))
                end += 1
            terms.append((name, words[at:end] + words[end : end + 1]))
            at = end + 1
        elif word.exact and (flag := flags.get(name)):
            values, at = words[at : at + len(flag.roles)], at + len(flag.roles)
            for role, value in zip(flag.roles, values, strict=False):
                ROLES[role](call, value)
                _check_count(call, value, at <= last)
                if value.many or value.pattern:
                    _check(call, value)
            terms.append((name, values))
        else:
            if name not in _OPERATORS or not word.exact:
                call.raise_to(
                    "unknown", f"has {quoted(name, 40)}, which is not known to be harmless"
                )
            terms.append((name, []))
    return terms


def _ends_command(words: list[Value], at: int) -> bool:
    return words[at].text == ";" or (words[at].text == "+" and words[at - 1].text == "{}")


def _tests(terms: list[_Term], actions: set[int]) -> tuple[Term, ...]:
    """The expression with the actions in question marked. With none, it prints what passes."""
    tests = [
        Term(TAKEN if at in actions else name, value.text if value.known else None, value.exact)
        for at, (name, values) in enumerate(terms)
        for value in values[:1] or [UNKNOWN]
    ]
    return tuple(tests) if actions else (Term("("), *tests, Term(")"), Term(TAKEN))


def _search(
    call: Invocation, root: Value, place: ShellPath, tests: tuple[Term, ...]
) -> Survey | None:
    if place.unknown:
        return None
    before = _BEFORE_ACTION.split(call.source, maxsplit=1)[0]
    after = call.source[len(before) :]
    rewrite = Rewrite(before, "-not -name {}", "-not -path */{}/*", after)
    follows = any(word.text in ("-L", "-follow") for word in call.words)
    found = Found(tests, root.text if root.exact else None)
    return FolderSearch(place.path, place.glob, found, "", follows, rewrite)


def _found(
    call: Invocation, roots: list[Value], terms: list[_Term], expression: tuple[Term, ...]
) -> tuple[ShellPath, ...]:
    """What the tests so far let through: everything, files of some names, or just some files."""
    names, also, broad, passed_over = [], [], True, _pruned_group(terms)
    for at, (name, values) in enumerate(terms):
        negated = at > 0 and terms[at - 1][0] in ("!", "-not")
        # With nothing between `-prune` and the action, what is pruned is what is acted on.
        pruned = at in passed_over or (at + 2 < len(terms) and terms[at + 1][0] == "-prune")
        if name in ("-name", "-iname", "-path", "-ipath", "-wholename") and values:
            pattern = values[0].text.rpartition("/")[2]
            if not negated and values[0].text.strip("*"):
                broad = False
                if values[0].known and not pruned and pattern.strip("*"):
                    names.append(pattern)
                    also += [pattern.lower()] if name.startswith("-i") else []
        elif name not in _BROAD or (name == "-type" and values == [Value("l")]):
            broad = False
    grouped = any(a == "(" and b in ("!", "-not") for (b, _), (a, _) in pairwise(terms))
    tests = [name for name, _ in terms if name not in ("(", ")", "-o", "-or", "-type")]
    either = any(name in ("-o", "-or", ",") for name, _ in terms)
    certain = bool(names) and not grouped and (not either or len(tests) == len(names))
    certain = certain and terms[-1][0] not in ("-o", "-or", ",")
    narrowed = None if broad else (*(() if grouped else names + also), *(() if certain else ("",)))
    # A search's wildcard matches a leading dot too, which a glob's does only after `**`.
    depths = [values for name, values in terms if name == "-maxdepth"]
    shallow = depths == [[Value("1")]]
    if shallow and narrowed:
        narrowed += tuple(dotted for name in narrowed for dotted in _with_dot(name))
    return tuple(
        place._replace(
            whole=broad,
            names=narrowed,
            shallow=shallow,
            found=_search(call, root, place, expression),
        )
        for root in roots
        for place in call.places(root)
    )


def _pruned_group(terms: list[_Term]) -> range:
    """The positions of the tests in `( a -o b ) -prune -o`."""
    words = [name for name, _ in terms]
    for end in range(len(words) if "-prune" in words else 0):
        if words[end : end + 3] == [")", "-prune", "-o"] and "(" in words[:end]:
            return range(end - words[end::-1].index("("), end)
    return range(0)


def _with_dot(name: str) -> list[str]:
    if not name.startswith("*"):
        return []
    return (
        [f".{name}", name[1:]] if name.startswith("*.") and name[2:].strip("*.") else [f".{name}"]
    )


def _execute(call: Invocation, name: str, words: list[Value], found: Value) -> None:
    if words and words[-1].text in (";", "+"):
        found, words = found._replace(many=words[-1].text == "+"), words[:-1]
    state = call.frame.state
    if name.endswith("dir"):
        call.frame.state = state.moved([None])
    call.wrap([fill(word, "{}", found) for word in words], stdin=unknown())
    call.frame.state = state
