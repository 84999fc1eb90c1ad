"""Which words make a command more harmful than the plain form of its program.

A remembered answer such as `git push *` covers a command only if it spells these words out.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from agentguard.core.actions import Risk
from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.programs import Case, Table
from agentguard.guards.shell.report import RANK

# These mean much the same to every program, described or not.
_FORCEFUL = re.compile(
    r"--?(?:force(?:-(?!color|sugar|exclu)\S+)?|hard|delete(?:-\S+)?|destroy|drop|prune|purge|reset"
    r"|overwrite|amend|no-verify|mirror|admin|global|auto-approve|accept-data-loss|privileged)"
)
_VERBS = re.compile(
    r"(?:\w+[:-])*(?:delete|destroy|drop|prune|purge|reset|remove|rm|wipe|erase|terminate|uninstall"
    r"|clean|clear|flush|truncate|nuke|rollback|downgrade|deploy|publish)(?:[:-]\S+)?"
)
_SUBCOMMANDS = 3
_MILD = ("read_only", "writes", "network")


def telling_words(call: Invocation, as_a_file: Risk) -> frozenset[int]:
    """Their positions. `as_a_file` is the risk in the program's name alone, as in `./tool`."""
    arguments, every = call.arguments, range(len(call.spelled))
    is_plain = not (arguments.spans or arguments.cases or arguments.parents or arguments.vague)
    if is_plain and call.risk == "writes" and not call.discards:
        return frozenset()
    found = {*_by_data(call), *_by_name(call)}
    ordinary = max(RANK[as_a_file], RANK[call.keys["risk"]], RANK["network"])
    if RANK[call.risk] > ordinary and not call.settings:
        # An unlisted flag, a word that is not worked out, or a program in a language of its own.
        unlisted = set(_flags(call, frozenset(call.arguments.unlisted)))
        found.update(unlisted if unlisted and not call.arguments.vague else every)
    # Words of cmd and PowerShell may have been split or reordered since they were spelled.
    if found and tuple(word.text if word.known else None for word in call.words) != call.spelled:
        return frozenset(every)
    return frozenset(found)


def _is_harmful(keys: Table, program: Table) -> bool:
    """Whether a case, or a subcommand, is worse than the program that it belongs to."""
    return bool(
        keys.get("discards")
        or keys.get("category")
        or keys.get("forceful")
        or (keys.get("recursive") and "permissions" in program.get("operands", ""))
        or keys.get("method", "GET") not in ("GET", "HEAD")
        or (keys.get("risk") == "executes" and program.get("risk", "unknown") in _MILD)
    )


def _by_data(call: Invocation) -> Iterator[int]:
    arguments = call.arguments
    program = arguments.program
    if arguments.parents and _is_harmful(program.table, arguments.parents[-1].table):
        yield from arguments.path_at
    for case in arguments.cases:
        deletes = case.table.get("recursive") and call.discards
        if deletes or _is_harmful(case.table, program.table):
            yield from _shown_by(call, case)
    if call.keys.get("method", "GET") not in ("GET", "HEAD"):
        yield from _flags(call, frozenset(("-X", "--method")))
    if not call.discards and not arguments.vague:
        return
    could_discard = [case.table.get("discards") for case in program.cases]
    if call.discards and False in could_discard:
        # `git restore *` may have been remembered for `git restore --staged`.
        yield from range(min(len(call.spelled), (arguments.path_at or [0])[-1] + 2))
    has_worse = any(could_discard) or any(case.table.get("recursive") for case in program.cases)
    if has_worse and arguments.vague and not arguments.vague.known:
        yield from range(len(call.spelled))


def _shown_by(call: Invocation, case: Case) -> Iterator[int]:
    if case.flags:
        yield from _flags(call, case.flags | case.also)
        if "--" in case.flags and "--" in call.spelled:
            yield call.spelled.index("--")
        return
    pattern = "" if case.table.get("joined") else case.matches or ""
    given = {id(each) for each in call.arguments.operands if re.search(pattern, each.text)}
    yield from (at for at, word in enumerate(call.words) if id(word) in given)


def _flags(call: Invocation, names: frozenset[str]) -> Iterator[int]:
    for own, span, _ in call.arguments.spans:
        if not names.isdisjoint(own):
            yield from span


@lru_cache(maxsize=1024)
def _is_forceful(names: tuple[str, ...]) -> bool:
    return any(map(_FORCEFUL.fullmatch, names))


def _by_name(call: Invocation) -> Iterator[int]:
    arguments = call.arguments
    if call.keys.get("inert") and call.keys["risk"] != "executes":
        return  # The data knows all that its flags do: `rm -f` only keeps quiet.
    for names, span, _ in arguments.spans:
        if _is_forceful(names):
            yield from span
    if RANK[call.keys["risk"]] >= RANK["executes"]:
        # What follows a script's name has not been sorted into flags and operands.
        first = {id(operand) for operand in arguments.operands[:_SUBCOMMANDS]}
        for at, word in enumerate(call.words[1:], 1):
            text = word.text[:80]
            if _FORCEFUL.fullmatch(text) or (id(word) in first and _VERBS.fullmatch(text)):
                yield at
