"""Programs that start other programs in ways that data alone cannot describe."""

from __future__ import annotations

import re

from agentguard.guards.shell.apply_program import apply_roles
from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.roles import ROLES
from agentguard.guards.shell.state import Value, joined, parameters, unknown

# To dash, `[[ a > b ]]` writes a file, and `ls &>/dev/null rm a` runs rm.
_NOT_POSIX = (
    r"\$'[^']{0,999}\\|\[\[\s|(?<!\$)\(\(|&>(?! ?/dev/null *(?:[;&|\n]|$))|\+=|\]="
    r"|\b(?:eval|function|select|declare|typeset|let|local)\s|\{[^\s{}]*(?:,|\.\.)"
)
_PLAIN_INPUT = r"[\w \t\n./*~+=:,@%-]{1,4096}"
_OPTIONS = ("errexit", "nounset", "pipefail", "xtrace", "noclobber")


def handle_shell(call: Invocation) -> None:
    """`sh`, `bash` and their kin: a command, a script file, or their input."""
    arguments = call.arguments
    operands = arguments.operands
    if any(option.text not in _OPTIONS for option in arguments.flags.get("-o", ())):
        call.raise_to("unknown", "has an option that is not known to be harmless")
    if operands and operands[0].text == "-":
        operands = operands[1:]
    if arguments.has("--version", "--help") and len(call.words) == 2:
        return
    if arguments.has("-c"):
        if operands:
            _open(call, operands[0], parameters(operands[1:]))
    elif operands and not arguments.has("-s"):
        if arguments.has("-n") and not arguments.has("-i"):
            call.read(operands[0])
            return
        run_file(call, operands[0])
        for operand in operands[1:]:
            ROLES["argument"](call, operand)
    elif arguments.has("-n") and not arguments.has("-i"):
        call.raise_to("unknown", "only checks its input, unless that is a terminal")
    else:
        _open(call, call.frame.stdin, {})


def _open(call: Invocation, script: Value, variables: dict[str, Value]) -> None:
    call.open(script, dialect="bash", variables=variables)
    differs = _NOT_POSIX if call.name in ("sh", "dash", "ash") else _NOT_POSIX + r"|[$=]"
    if (call.name != "bash" or call.arguments.has("--posix")) and re.search(differs, script.text):
        call.raise_to("unknown", "uses syntax that this shell may read differently from bash")


def run_file(call: Invocation, script: Value) -> None:
    ROLES["script"](call, script)
    piped = script.text in ("/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
    if content := call.frame.stdin if piped else call.frame.walk.pipes.get(script.text):
        call.open(content, dialect="bash", helper=True)


def handle_env(call: Invocation) -> None:
    arguments = call.arguments
    if split := arguments.flags.get("-S"):
        # Its own way of splitting is close enough to the shell's to find what is destructive.
        call.raise_to("unknown", "splits its argument in a way of its own")
        call.open(joined([Value("env"), *split, *arguments.operands]))
        return
    if arguments.operands and arguments.operands[0].text == "-":
        del arguments.operands[0]
        call.raise_to("executes", "changes the environment")
    elif not arguments.has("-i") and all("=" in word.text for word in arguments.operands):
        call.shows_environment = True
    apply_roles(call)


def handle_xargs(call: Invocation) -> None:
    arguments, stdin = call.arguments, call.frame.stdin
    for file in arguments.flags.get("-a", ()):
        call.read(file)
        stdin = unknown(origin=call.output.origin)
    words = arguments.operands or [Value("echo")]
    marks = [*arguments.flags.get("-I", ()), *arguments.flags.get("-i", ())]
    if arguments.has("-i") and not marks:
        marks = [Value("{}")]
    if any(not mark.exact or not mark.text for mark in marks) or len(marks) > 1:
        call.raise_to("unknown", "replaces text that is not worked out")
    elif marks and marks[0].text in words[0].text:
        call.raise_to("unknown", "may or may not replace the program's name")
    delimited = arguments.has("-d")
    item = Value("...", False, origin=stdin.origin, places=() if delimited else stdin.places)
    simple = stdin.exact and not delimited and re.fullmatch(_PLAIN_INPUT, stdin.text)
    items = [Value(text, origin=stdin.origin) for text in stdin.text.split()] if simple else []
    commands = []
    if marks:
        line = stdin.text.strip("\n").lstrip(" \t")
        if items and "\n" not in line and not arguments.has("-0"):
            item = Value(line, origin=stdin.origin)
        commands.append([fill(word, marks[-1].text, item) for word in words])
    # Given `-n` or `-L` as well, it may drop the replacement and append after all.
    if not marks or arguments.has("-n", "-L", "-l"):
        if items and not arguments.has("-0", "-n", "-L", "-l", "-s", "-E"):
            commands.append([*words, *items])
        else:
            commands.append([*words, item._replace(many=True)])
            commands += ([*words, one] for one in items[:16])
    for command in commands:
        call.wrap(command, stdin=unknown())
    call.output = unknown(origin=call.output.origin | stdin.origin)


def fill(word: Value, mark: str, item: Value) -> Value:
    """`word` with `item` in the place of each `mark`."""
    if not word.exact:
        # The mark may be in the part that is not worked out.
        prefix = word.prefix.partition(mark)[0]
        return (
            word
            if word.known and mark not in word.text
            else unknown(word.text)._replace(
                prefix=prefix, many=word.many or word.known, origin=word.origin | item.origin
            )
        )
    if mark not in word.text:
        return word
    if item.exact:
        return Value(word.text.replace(mark, item.text), origin=item.origin)
    if word.text == mark:
        return item._replace(text=mark)
    prefix = word.text.partition(mark)[0] or item.prefix
    return Value(word.text, False, prefix=prefix, origin=item.origin)
