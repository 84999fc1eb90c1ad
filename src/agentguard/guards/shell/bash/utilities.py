"""Programs with a small syntax of their own."""

from __future__ import annotations

import base64
import re
from itertools import pairwise

from agentguard.guards.shell.apply_program import apply_roles
from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.roles import ROLES
from agentguard.guards.shell.state import PROCESSES, Value, unknown

_DD_SETTINGS = "bs ibs obs cbs count skip seek iseek oseek conv iflag oflag status"
_JQ_ENVIRONMENT = r"""\$ENV\b|(?<![\w.$"/-])(?:str)?env\b(?![":/-]|\.(?:json|ya?ml)$)"""


def handle_dd(call: Invocation) -> None:
    for operand in call.arguments.operands:
        name = (operand.text if operand.known else operand.prefix).partition("=")[0]
        if operand.text.startswith(("if=", "of=")):
            ROLES["read" if operand.text[0] == "i" else "write"](call, operand.after(3))
        if name not in ("if", "of", *_DD_SETTINGS.split()) or operand.many or operand.pattern:
            call.raise_to("unknown", "has an operand that is not known to be harmless")


def handle_decode(call: Invocation) -> None:
    """base64: a command may be hidden in what it decodes."""
    apply_roles(call)
    stdin = call.frame.stdin
    if call.arguments.has("-d") and stdin.exact and not call.arguments.operands:
        try:
            # Only a guess, since decoders differ on stray characters: it is never read-only.
            call.output = unknown(base64.b64decode(stdin.text).decode(), stdin.origin)
        except ValueError:
            return


def handle_tr(call: Invocation) -> None:
    if call.arguments.has("-d") and not call.arguments.vague and call.frame.stdin.number:
        call.output = call.frame.stdin


def handle_jq(call: Invocation) -> None:
    """jq and yq: the filter comes first unless a file holds it, and can load other files."""
    arguments = call.arguments
    if arguments.has("-f") and call.name != "yq":
        call.keys["operands"] = "read..."
    elif arguments.has("--args", "--jsonargs"):
        call.keys["operands"] = "read..." if arguments.vague else "text read..."
    elif call.name == "yq":
        if arguments.operands and arguments.operands[0].text in ("e", "eval", "ea", "eval-all"):
            del arguments.operands[0]
        for first in arguments.operands[:1]:
            # yq takes its first operand for a file if there is one of that name.
            if re.fullmatch(r"[\w./-]*(?:/[\w.-]+|\w\.(?:ya?ml|json|toml|xml))", first.text):
                ROLES["edit" if arguments.has("-i") else "read"](call, first)
            if not first.exact or re.search(r"\b(?:load\w*|strload|eval|system)\b", first.text):
                call.raise_to("unknown", "has an expression that can open other files")
    if any(re.search(_JQ_ENVIRONMENT, program.text) for program in arguments.operands[:1]):
        call.shows_environment = True
    if any(re.search(r'\b(?:import|include)\s*"', o.text) for o in arguments.operands[:1]):
        call.read(unknown("the filter's modules"))
    apply_roles(call)


def handle_kill(call: Invocation) -> None:
    words = [word.text.upper() for word in call.words[1:]]
    if words[:1] in (["-L"], ["-0"]) and all(w.exact and w.text[:1] != "-" for w in call.words[2:]):
        return
    call.raise_to("executes", "signals other processes")
    # With no id of its own it is the start of a line that awk completes.
    sources = [*call.words, *([call.frame.stdin] if all(w[:1] == "-" for w in words) else [])]
    by_name = any(word.origin & PROCESSES for word in sources) or "-1" in words[1:]
    if by_name and words[:1] != ["-0"]:
        call.destroys("shell.kill_by_name")


def handle_nft(call: Invocation) -> None:
    """Its commands may come on its input. Rules that follow a flush replace the old ones."""
    if re.search(r"\bflush\s+ruleset[\s;]*\Z", call.frame.stdin.text):
        call.destroys("shell.firewall")
    apply_roles(call)


def handle_kubectl(call: Invocation) -> None:
    """An output format may name a file, which is then printed as the template."""
    for layout in call.arguments.flags.get("-o", ()):
        if not layout.exact or "file" in layout.text.lstrip("=").partition("=")[0]:
            call.raise_to("unknown", "has an output format that may read a file")
        if found := re.match(r"=?[\w-]*file=", layout.text):
            call.read(layout.after(found.end()))
    apply_roles(call)


def handle_tar(call: Invocation) -> None:
    arguments = call.arguments
    creates = arguments.has("-c", "-r", "-u", "-A", "--delete")
    for archive in arguments.flags.get("-f", ()):
        start = re.split(r"[*?[]", archive.text)[0] if archive.known else archive.prefix
        if not archive.exact and not re.match(r"[^:]*/", start):
            call.raise_to("unknown", "has an archive whose name could be on another host")
        remote = ":" in archive.text.partition("/")[0] and not arguments.has("--force-local")
        roles = ("source", "target") if remote else ("read", "write")
        ROLES[roles[creates]](call, archive)
    for role, value in arguments.values:
        if role in ("read", "write", "shell"):
            ROLES[role](call, value)
    for action in arguments.flags.get("--checkpoint-action", ()):
        call.raise_to("unknown", "has an action that can run a command")
        if action.text.startswith("exec="):
            ROLES["shell"](call, action.after(len("exec=")))
    # Each `-C` holds for the names after it, so a name may lie in any of the folders.
    states = [call.frame.state]
    for folder in arguments.flags.get("-C", ()):
        ROLES["folder"](call, folder)
        states.append(call.frame.state)
    if len(states) == 2 and all(_comes_after(call, o, folder) for o in arguments.operands[:1]):
        del states[0]
    for call.frame.state in states:
        _members(call, creates)


def _comes_after(call: Invocation, operand: Value, folder: Value) -> bool:
    at = next(at for at, word in enumerate(call.words) if word is operand)
    return any(word is folder or word.text.endswith(folder.text) for word in call.words[:at])


def _members(call: Invocation, creates: bool) -> None:
    arguments = call.arguments
    if creates or arguments.has("-d"):
        for operand in [
            *arguments.operands,
            *([unknown("the listed files")] * arguments.has("-T")),
        ]:
            call.read(operand, recursive=True)
            if arguments.has("--remove-files"):
                call.write(operand, recursive=True, change="delete")
    elif arguments.has("-x") and not arguments.has("-O"):
        here = Value(".", False, places=call.frame.state.places())
        call.write(unknown("any absolute path") if arguments.has("-P") else here)
    else:
        # Listing or printing a member shows as much as reading the file would.
        for operand in arguments.operands if arguments.has("-O") else ():
            ROLES["argument"](call, operand)


def handle_unzip(call: Invocation) -> None:
    operands = call.arguments.operands
    apply_roles(call)
    folders = [after for flag, after in pairwise(operands) if flag.text == "-d"]
    if call.keys["risk"] == "writes" and not call.arguments.has("-d"):
        call.write(folders[0] if folders else Value("."))
    for member in operands[1:] if call.arguments.has("-p") else ():
        ROLES["argument"](call, member)


def handle_lookup(call: Invocation) -> None:
    """dig and its kin: the name that is looked up reaches its owner's server."""
    for operand in call.arguments.operands:
        if not re.fullmatch(r"\+\S*|(?i:a|aaaa|any|cname|mx|ns|ptr|soa|srv|txt|in)", operand.text):
            ROLES["host"](call, operand)
    for address in call.arguments.flags.get("-x", ()):
        ROLES["host"](call, address)
