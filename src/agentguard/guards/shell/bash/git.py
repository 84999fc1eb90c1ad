"""git: the helpers that its settings name, and what it prints from the repository."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from agentguard.core.actions import Write
from agentguard.guards.shell.apply_program import apply_roles
from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.report import RANK
from agentguard.guards.shell.roles import ROLES
from agentguard.guards.shell.searched import Search
from agentguard.guards.shell.state import Value
from agentguard.guards.shell.surveys.foreign import ForeignRepository
from agentguard.guards.shell.surveys.history import RECENT_COMMITS, GitRead
from agentguard.guards.shell.surveys.selections import Selection
from agentguard.guards.shell.surveys.site import Rewrite

_HELPER = (
    r"(?i)(?:alias\.[^=]+|credential\.helper)=!"
    r"|(?:core\.(?:pager|editor|sshcommand|fsmonitor)|pager\.\w+|diff\.external|sequence\.editor)="
)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These print lines of files or, as `-S` does, tell whether a file holds some text.
_PATCH = _names("""-p -U --binary --patch-with-raw --patch-with-stat --cc -c --dd --diff-merges
    --check --word-diff --word-diff-regex --color-words -W -S -G""")
_NO_PATCH = _names("""-s -q --stat --numstat --shortstat --dirstat --dirstat-by-file --summary
    --compact-summary --name-only --name-status --raw""")
# These choose the commits or files, so git is asked with them too. None starts a program.
_CHOOSING = _names("""-n --skip --all --branches --tags --remotes --glob --exclude --reflog --since
    --since-as-filter --until --max-age --min-age --author --committer --grep --grep-reflog
    --invert-grep --all-match -i -E -F -P --basic-regexp --follow --merges --no-merges --min-parents
    --max-parents --no-min-parents --no-max-parents --first-parent --exclude-first-parent-only
    --topo-order --date-order --author-date-order --left-only --right-only --ancestry-path
    --full-history --full-diff --dense --sparse --simplify-merges --simplify-by-decoration
    --show-pulls --remove-empty --boundary --no-walk --do-walk -g -m -c --cc --cached --merge-base
    --single-worktree""")
_CHOOSING_IN_GREP = _names("""--cached --untracked --no-exclude-standard --max-depth --no-recursive
    --recurse-submodules""")
_CHOOSING_IN_LIST = _names("-c -o -i -x --exclude-standard --recurse-submodules")
# With these, which commits are shown cannot be had without reading or comparing files.
_UNFORESEEN = _names("""-S -G --find-object --diff-filter --cherry --cherry-pick --not --merge --dd
    --diff-merges --find-copies-harder""")
_PATHSPECS = ("--literal-pathspecs", "--glob-pathspecs", "--noglob-pathspecs")
_KINDS: dict[str, Any] = {
    **dict.fromkeys(("log", "whatchanged"), "log"),
    **dict.fromkeys(("diff", "diff-index", "diff-files"), "diff"),
    **dict.fromkeys(("diff-tree", "range-diff", "format-patch", "archive"), "anything"),
    "show": "show",
    "grep": "grep",
}
# Unless told to print changes, these show only names, so they can tell whether `.env` is tracked.
_NAMING = ("ls-files", "ls-tree", "log", "rev-list", "shortlog", "diff")
_DUMPS = ("fast-export", "bundle", "difftool", "merge-tree", "request-pull", "unpack-file")
_INTERACTIVE = ("add", "checkout", "restore", "reset", "stash", "commit")


def handle_git(call: Invocation) -> None:
    arguments = call.arguments
    # `-c` can define an alias, so the subcommand may be any other.
    if any("alias." in v.text.lower() or not v.exact for v in arguments.flags.get("-c", ())):
        call.shape = call.shape._replace(vague=True)
    for setting in arguments.flags.get("-c", ()):
        if (found := re.match(_HELPER, setting.text)) and " " in setting.text:
            ROLES["shell"](call, setting.after(found.end()))
    if arguments.path == [("checkout",)] and not arguments.has("-b", "-B"):
        places = (place for operand in arguments.operands for place in call.places(operand))
        call.discards_if_exists += (place.path for place in places if not place.unknown)
    command = " ".join(aliases[0] for aliases in arguments.path)
    if command in ("diff", "grep") and arguments.has("--no-index"):
        _reads_folders(call, command)
        return
    if command in _NAMING and not (arguments.unlisted or _reads(call, command)):
        call.keys = call.keys | {"operands": "revision_name..."}
    apply_roles(call)
    if not call.frame.remote:
        _survey(call, command)


def _reads_folders(call: Invocation, command: str) -> None:
    if command == "grep" or _prints(call, by_default=True):
        call.search = Search(Selection(), False, None)
    apply_roles(call)
    if command == "grep":
        call.read(Value("."))  # Its paths may be patterns.


def _survey(call: Invocation, command: str) -> None:
    folders = [folder or "" for folder in call.frame.state.folders]
    for given in call.arguments.flags.get("--git-dir", ()):
        folders += (place.path for place in call.places(given) if not place.unknown)
    if call.risk == "read_only" and command:
        call.surveys += map(ForeignRepository, folders)
        actions = call.frame.walk.actions
        if any(
            isinstance(a, Write) and re.search(r"\b(?:HEAD|commondir)$", a.path) for a in actions
        ):
            call.raise_to("unknown", "may run in a repository that is being laid out")
    if command == "ls-files":
        listed = _read(call, "listed", _CHOOSING_IN_LIST)
        found = replace(listed, folder=folders[0])
        # A pathspec with magic, such as `:!name`, is no place.
        named = [place for place in call.output.places if ":" not in place.path]
        if call.output.places and not named:
            named = [place._replace(names=("",)) for place in call.frame.state.places()]
        places = tuple(place._replace(found=found) for place in named)
        call.output = call.output._replace(places=places)
    for read in _reads(call, command):
        call.surveys += (_as_things_will_be(call, replace(read, folder=f)) for f in folders)


def _given(call: Invocation) -> set[str]:
    """The flags of the subcommand, and not those of git itself, where `-p` and `-c` differ."""
    start = call.arguments.path_at[0] if call.arguments.path_at else 0
    return {name for names, span, _ in call.arguments.spans if span.start > start for name in names}


def _prints(call: Invocation, *, by_default: bool) -> bool:
    given = _given(call)
    return not given.isdisjoint(_PATCH) or (by_default and given.isdisjoint(_NO_PATCH))


def _reads(call: Invocation, command: str) -> list[GitRead]:
    arguments, given = call.arguments, _given(call)
    unclear = bool(arguments.unlisted or arguments.vague)
    changes = [GitRead("diff", "", ("--cached",)), GitRead("diff", "")]
    if command == "grep":
        return [_read(call, "grep", _CHOOSING_IN_GREP)]
    if kind := _KINDS.get(command):
        by_default = kind != "log" and not command.startswith("diff-")
        if unclear or _prints(call, by_default=by_default):
            return [_read(call, kind, _CHOOSING)]
        return [_read(call, "blobs", frozenset())] if command == "show" else []
    if command == "cat-file" and (unclear or given.isdisjoint(("-t", "-s", "-e", "--batch-check"))):
        read = _read(call, "blobs", frozenset())
        named = tuple(o for o in read.operands if o not in ("blob", "commit", "tree", "tag"))
        return [replace(read, operands=named, rewrite=None)]
    if command == "stash show" and (unclear or "-p" in given or "-U" in given):
        name = arguments.operands[0].text if arguments.operands else "0"
        name = f"stash@{{{name}}}" if name.isdecimal() else name
        untracked = [GitRead("show", "", (), (f"{name}^3",))] * bool(
            given & {"-u", "--only-untracked"}
        )
        return [GitRead("diff", "", (), (f"{name}^1", name)), *untracked]
    if command in ("stash list", "reflog", "reflog show"):
        return [GitRead("anything", "")] if unclear else []
    if command == "status" or (command == "commit" and "--dry-run" in given):
        return changes if "-v" in given else []
    if command.partition(" ")[0] in _INTERACTIVE:
        return changes if "-p" in given else []
    dumps = not command and any(word.text in _DUMPS for word in arguments.operands[:1])
    return [GitRead("anything", "")] if dumps else []


def _read(call: Invocation, kind: Any, choosing: frozenset[str]) -> GitRead:
    arguments, words = call.arguments, call.words
    start = arguments.path_at[0]
    dashes = next((at for at, word in enumerate(words) if word.text == "--"), len(words))
    later = {id(word) for word in words[dashes:]}
    operands = arguments.operands[kind == "grep" and not arguments.has("-e", "-f") :]
    before = [operand for operand in operands if id(operand) not in later]
    after = [operand for operand in operands if id(operand) in later]
    options, sure = [], not (arguments.unlisted or arguments.vague)
    for names, span, values in arguments.spans:
        if span.start > start and (name := next((n for n in names if n in choosing), None)):
            sure = sure and all(value.known for value in values)
            joint = "=" if name.startswith("--") else ""
            if joint or all(value.text for value in values):
                options += [name + joint + value.text for value in values] or [name]
            else:  # Alone, the flag would take the next word as its value.
                sure = False
        elif "-n" in choosing and names[0][1:].isdecimal():
            # In a bundle such as `-p12`, the digits stand apart.
            options.append(f"-n{re.sub(r'[^0-9]', '', words[span.start].text)}")
    if kind != "grep" and not _given(call).isdisjoint(_UNFORESEEN):
        # Without the flag that narrows them, the commits are all of those in the range.
        options = [o for o in options if not o.startswith(("-n", "--max-count", "--skip"))]
        options += ["-m", f"--max-count={RECENT_COMMITS}"] * (kind in ("log", "show"))
        sure = sure and not arguments.has("--not", "--merge", "--find-copies-harder")
    if not all(operand.known for operand in after) or (call.settings and kind != "listed"):
        before, after, sure = [], [], False
    sure = sure and all(each.known or (each.commit and kind == "blobs") for each in before)
    return GitRead(
        kind if sure or kind == "listed" else "anything",
        "",
        tuple(options),
        tuple(operand.text for operand in before if operand.known),
        tuple(operand.text for operand in after),
        tuple(name for name in _PATHSPECS if arguments.has(name)),
        rewrite=Rewrite(call.source, ":(exclude,top){}", ""),
    )


def _as_things_will_be(call: Invocation, read: GitRead) -> GitRead:
    """Earlier commands of the line may change the repository before this one reads it."""
    earlier = [
        each
        for each in call.frame.calls
        if each is not call and each.name == "git" and each.risk != "read_only"
    ]
    call.frame.walk.step(len(call.frame.calls) // 16)
    commands = {each.shape.path[0][0] if each.shape.path else "" for each in earlier}
    if commands:
        forced = any("--force" in each.shape.flags for each in earlier)
        read = replace(read, stages="forced" if forced else "added")
    moves = "commit" in commands and re.search(r"[~^@]", " ".join(read.operands))
    unsure = None in call.frame.state.folders or RANK[call.keys["risk"]] >= RANK["executes"]
    if read.kind != "blobs" and (moves or unsure or not commands <= {"add", "commit", "push"}):
        return replace(read, kind="anything")
    return read
