"""grep, ripgrep and diff: which files they open when they are given a folder."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from agentguard.core.actions import Write
from agentguard.guards.shell.apply_program import apply_roles
from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.searched import Search
from agentguard.guards.shell.state import Value
from agentguard.guards.shell.surveys.folders import FolderSearch
from agentguard.guards.shell.surveys.selections import ByName, Ripgrep, Selection
from agentguard.guards.shell.surveys.site import before_operands

# The types of ripgrep whose names all end alike. Any other is taken to match every file.
_TYPES = {
    "c": "*.[chH] *.[chH].in *.cats",
    "cpp": "*.[ChH] *.cc *.[ch]pp *.[ch]xx *.hh *.inl *.in",
    "cs": "*.cs",
    "csharp": "*.cs",
    "css": "*.css *.scss",
    "go": "*.go",
    "html": "*.htm *.html *.ejs",
    "java": "*.java *.jsp *.jspx *.properties",
    "js": "*.js *.jsx *.vue *.cjs *.mjs",
    "json": "*.json *.lock *.sarif",
    "kotlin": "*.kt *.kts",
    "markdown": "*.markdown *.md *.mdown *.mdwn *.mkd *.mkdn *.mdx",
    "md": "*.markdown *.md *.mdown *.mdwn *.mkd *.mkdn *.mdx",
    "php": "*.php *.php[3-8] *.pht *.phtml",
    "py": "*.py *.pyi",
    "python": "*.py *.pyi",
    "rst": "*.rst",
    "ruby": "*.rb *.rbw *.rake *.gemspec *.ru .irbrc Gemfile Rakefile",
    "rust": "*.rs",
    "sql": "*.sql *.psql",
    "swift": "*.swift",
    "toml": "*.toml *.lock",
    "ts": "*.ts *.tsx *.cts *.mts",
    "txt": "*.txt",
    "typescript": "*.ts *.tsx *.cts *.mts",
    "yaml": "*.yaml *.yml",
}
_IGNORE_FILES = (".gitignore", ".ignore", ".rgignore")


def _given(call: Invocation, *names: str) -> list[tuple[str, Value]]:
    """The values of these flags, each with its flag, in the order that they were given."""
    return [
        (name, value)
        for own, _, values in call.arguments.spans
        for value in values
        for name in names
        if name in own
    ]


def _is_certain(call: Invocation, value: Value) -> bool:
    """As a word of its own, a bare glob is the shell's, and the program gets only a match."""
    return value.exact or (value.known and not any(word is value for word in call.words))


def _exclusions(call: Invocation, flag: str) -> tuple[str, ...]:
    return tuple(v.text for v in call.arguments.flags.get(flag, ()) if _is_certain(call, v))


def _may_be_flag(call: Invocation) -> bool:
    vague = call.arguments.vague
    return vague is not None and not vague.known and not vague.places


def _may_be_given_nothing(call: Invocation) -> None:
    """If the list of files that it is handed turns out empty, it searches the current folder."""
    arguments = call.arguments
    paths = arguments.operands[not arguments.has("-e", "-f") :]
    if not paths or not all(path.many and path.places and path.text != "{}" for path in paths):
        return
    guarded = any(_skips_empty_input(each.words, call) for each in call.frame.wrappers[-1:])
    lists = [place for path in paths for place in path.places if not place.filtered]
    found = tuple(place.found for place in lists if isinstance(place.found, FolderSearch))
    for place in () if guarded or call.frame.remote else call.frame.state.places():
        if isinstance(search := call.survey_of(place), FolderSearch):
            call.surveys.append(replace(search, unless_found=found, rewrite=None))


def _skips_empty_input(wrapper: tuple[str | None, ...], call: Invocation) -> bool:
    own = wrapper[: wrapper.index(call.spelled[0])] if call.spelled[0] in wrapper else ()
    return not {"-r", "-0r", "-r0", "--no-run-if-empty"}.isdisjoint(own)


def handle_grep(call: Invocation) -> None:
    has = call.arguments.has
    recurses = has("-r", "-R", "-d") or call.name == "rgrep" or _may_be_flag(call)
    if not recurses and not has("--exclude"):
        apply_roles(call)
        return
    files = tuple(
        (flag == "--include", value.text if value.known else "*")
        for flag, value in _given(call, "--include", "--exclude")
        if flag == "--include" or _is_certain(call, value)
    )
    if recurses:
        names = ByName(files, tuple(f.rstrip("/") for f in _exclusions(call, "--exclude-dir")))
        rewrite = before_operands(call.source, "--exclude={}", "--exclude-dir={}")
        call.search = Search(names, has("-R") or _may_be_flag(call), rewrite)
        call.keys["default"] = "."
    call.opens = ByName(files) if files else None
    apply_roles(call)
    _may_be_given_nothing(call)
    # If its pattern turns out to be `-r`, its one file is the pattern and it searches here.
    operands = call.arguments.operands
    if _may_be_flag(call) and len(operands) == 2 and call.arguments.vague is operands[0]:
        call.read(Value("."))


def handle_diff(call: Invocation) -> None:
    skipped, deep = _exclusions(call, "-x"), call.arguments.has("-r") or _may_be_flag(call)
    if not call.arguments.has("-q"):
        names = ByName(tuple((False, glob) for glob in skipped), skipped, deep)
        call.search = Search(names, True, before_operands(call.source, "-x {}", "-x {}"))
    apply_roles(call)


def handle_ripgrep(call: Invocation) -> None:
    arguments = call.arguments
    has = arguments.has
    unrestricted = sum("-u" in names for names, _, _ in arguments.spans)
    # An ignore file that is written first can bring back any file, hidden or not.
    unsure = _writes_ignore_file(call.frame.walk.actions) or has("--ignore-file")
    ignore_files = _IGNORE_FILES[has("--no-ignore-vcs", "--no-ignore-exclude") :]
    if unsure or unrestricted or has("--no-ignore", "--no-ignore-dot", "--no-ignore-parent"):
        ignore_files = ()
    globs = tuple(
        value.text if value.known else "*"
        for _, value in _given(call, "-g", "--iglob")
        if _is_certain(call, value) or not value.text.startswith("!")
    )
    chosen = [_TYPES.get(v.text) if v.exact else None for v in arguments.flags.get("-t", ())]
    types = " ".join("*" if has("--type-add") else listed or "*" for listed in chosen)
    depths = [int(v.text) for v in arguments.flags.get("-d", ()) if v.exact and v.text.isdecimal()]
    selection = Ripgrep(
        globs,
        has("--iglob", "--glob-case-insensitive"),
        tuple(types.split()),
        has("--hidden") or unrestricted > 1 or unsure or _keeps_some_ignores(call, ignore_files),
        ignore_files,
        max(depths) if depths else None,
    )
    rewrite = before_operands(call.source, "-g !{}", "-g !{}")
    call.search = Search(selection, has("-L"), rewrite)
    call.keys["summary"] = has("--files", "--type-list")
    if _reads_its_input(call):
        call.search = None
    apply_roles(call)
    _may_be_given_nothing(call)


def _keeps_some_ignores(call: Invocation, heeded: tuple[str, ...]) -> bool:
    """An ignore file that is left out of account may still bring back a hidden file."""
    return not heeded and not call.arguments.has("-u", "--no-ignore")


def _reads_its_input(call: Invocation) -> bool:
    """With no path, it searches what is piped to it, if anything is."""
    paths = len(call.arguments.operands) - (not call.arguments.has("-e", "-f", "--files"))
    return paths <= 0 and call.frame.piped and not call.arguments.has("--files")


def _writes_ignore_file(actions: Iterable[object]) -> bool:
    return any(
        isinstance(action, Write)
        and (
            action.unknown or action.glob or re.search(r"(?:ignore|exclude|\.git/?)$", action.path)
        )
        for action in actions
    )


def handle_search(call: Invocation) -> None:
    """ag and ack. Only ag passes over hidden files."""
    hidden = call.name != "ag" or call.arguments.has("--hidden", "-u") or call.arguments.unlisted
    selection = Selection() if hidden else ByName(((False, ".*"),), (".*",))
    call.search = Search(selection, False, None)
    apply_roles(call)
