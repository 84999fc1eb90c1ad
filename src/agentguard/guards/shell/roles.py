"""What it means for a word to be read, written, fetched or run: the roles that the data names."""

from __future__ import annotations

import re
from collections.abc import Callable
from urllib.parse import unquote

from agentguard.guards.shell.arguments import ENV_FILE_FLAGS
from agentguard.guards.shell.invocation import Invocation
from agentguard.guards.shell.searched import looks_secret
from agentguard.guards.shell.state import DOWNLOAD, ShellPath, Value, escape

# These are compiled on first use: most commands need none of them.
_URL = r"(?i)[a-z][a-z0-9+.-]*://"
_REMOTE = r"(?:[^/@:]+@)?(\[[0-9a-fA-F:]+\]|[^/:]{2,}):"
_PATH_LIKE = r"[\w.@+~*?\[\]/\\: -]{1,255}"
_SECRET_FILE = r"\.env(?:\.\w+|\.?\*)?|[\w*-]+\.(?:pem|key|p12|pfx)"
_ENV_FILE = r"(?i)(?:^|[/\\])(?:\.env[^/\\]*|[^/\\]+\.env|\.dev\.vars[^/\\]*|\.envs?[/\\].+)$"
_ORDINARY_VARIABLES = (
    r"(?i)\w*(?:PATH|_HOME|_DIR|ROOT|_PREFIX|_VERSION|_ENV)|HOME|PWD|OLDPWD|USER(?:NAME|PROFILE)?"
    r"|LOGNAME|HOSTNAME|SHELL|SHLVL|TERM\w*|LANG(?:UAGE)?|LC_[A-Z]+|TZ|EDITOR|VISUAL|PAGER|DISPLAY"
    r"|TMPDIR|TE?MP|CI|CC|CXX|COLUMNS|LINES|NO_COLOR|OS|PATHEXT|COMSPEC|(?:LOCAL)?APPDATA"
    r"|COMPUTERNAME|PROCESSOR_\w+"
)
_OPENED = (
    r"""\b(?:open|Path|readFile(?:Sync)?|read|file_get_contents)\(\s*['"]([^'"\n]{1,255})['"]"""
)
# Only a call before any other string or comment is sure to be code, and not data.
_FIRST_CALL = (
    r"""(?:(?:require|__import__)\(['"][\w:]+['"]\)|[^'"`#/]){0,400}?"""
    r"""\b(system|popen|execSync|shell_exec|passthru|rmtree|rmSync|rm_rf)"""
    r"""[( ]\s*(['"])([^'"\\\n]{1,255})\2\s*(?:[),;]|$)"""
)
_EVALUATES_INPUT = r"\b(?:exec|eval|system)(?: ?[($<]| join| STDIN|$)"
_FORKS_FOREVER = (
    r"\bfork while (?:fork|1)\b|\b(?:while ?\(?(?:True|1)\)? ?[:{]|loop ?\{)\s*(?:os\.)?fork\b"
)
_DROPS = (
    r"(?i)\b(?:drop\s+(?:database|schema|table|keyspace|owned)|truncate\s|delete\s+from"
    r"|flush(?:all|db)\b|dropDatabase|deleteMany)|\.drop\("
)


def _text(call: Invocation, value: Value) -> None:
    """Neither a file nor an address."""


def _recursive(call: Invocation) -> bool:
    return bool(call.keys.get("recursive"))


def _read(call: Invocation, value: Value) -> None:
    if value.text != "-":
        call.read(value, recursive=_recursive(call))


def _list(call: Invocation, value: Value) -> None:
    """Only names and sizes are shown, so a secret file gives away no more than its folder does."""
    folder, slash, name = (value.pattern or value.text).rpartition("/")
    if (
        value.known
        and "." in name
        and re.fullmatch(_SECRET_FILE, name)
        and not re.search(r"[*?[]", folder)
    ):
        call.read(Value(folder + slash or "."))
    elif value.pattern and name in ("*", "**"):
        call.read(value._replace(pattern=f"{value.pattern}/"))
    else:
        _read(call, value)


def _write(call: Invocation, value: Value) -> None:
    if value.text != "-":
        call.write(value, recursive=_recursive(call))


def _edit(call: Invocation, value: Value) -> None:
    call.read(value, recursive=_recursive(call))
    call.write(value, recursive=_recursive(call))


def _delete(call: Invocation, value: Value) -> None:
    call.deletes += call.write(value, recursive=_recursive(call), change="delete")
    # Deleting what a search finds is as much a recursive deletion as `rm -r`.
    if _recursive(call) or (value.places and any(p.whole or p.names for p in value.places)):
        call.discards = True


def _move(call: Invocation, value: Value) -> None:
    call.read(value, recursive=True)
    call.write(value, recursive=True, change="delete")
    call.moves += (place.path for place in call.places(value))


def _permissions(call: Invocation, value: Value) -> None:
    call.write(value, recursive=_recursive(call), change="permissions")


def _destination(call: Invocation, value: Value) -> None:
    """Where `cp` and its kin put things: a new name, or a folder that receives the old names."""
    sources = [operand for operand in call.arguments.operands if operand is not value]
    call.frame.walk.step(len(sources))
    last = re.split(r"[/\\]", value.text)[-1]
    is_folder = last in ("", ".", "..") or len(sources) > 1 or value not in call.arguments.operands
    if not value.exact or not is_folder or not sources:
        _write(call, value)
    if value.exact and (is_folder or "." not in last[1:]) and call.places(value):
        folder = value.text.rstrip("/") + "/"
        for source in sources:
            name = re.split(r"[/\\:]", (source.pattern or source.text).rstrip("/"))[-1]
            if not source.known or name in ("", ".", ".."):
                _write(call, value)
            elif not value.text.startswith("/dev/"):
                pattern = escape(folder) + name if source.pattern else None
                _write(call, Value(folder + name, pattern=pattern))
            else:
                _write(call, value)


def _folder(call: Invocation, value: Value) -> None:
    """The folder to work in, as with `git -C`."""
    places = call.places(value)
    folders = [None if p.unknown or p.glob or p.whole else p.path for p in places]
    call.frame.state = call.frame.state.moved(folders or [*call.frame.state.folders])


def _argument(call: Invocation, value: Value) -> None:
    """A word given to code that cannot be seen into. It may well be a file that gets read.

    A path outside the workspace counts only if it looks secret: a guess must not cost a prompt.
    """
    text = value.text.removeprefix("@")
    if text.startswith("--") and text.partition("=")[0] in ENV_FILE_FLAGS:
        _settings(call, value.after(text.find("=") + 1 or len(text)))
    elif not value.known:
        if looks_secret(text) and re.fullmatch(r"\S*/\S*", text):
            call.read(value)
    elif re.fullmatch(_PATH_LIKE, text) and not re.match(_URL, text):
        inside = not re.match(r"[/\\~]|\w:", text) and ".." not in text
        is_path = "/" in text or text.startswith(".")
        if " " not in text and ((inside and is_path) or looks_secret(text)):
            call.read(value if text == value.text else Value(text))


def _settings(call: Invocation, value: Value) -> None:
    """A file of variables that the program loads, as with `--env-file`."""
    call.read(value, handed=bool(re.search(_ENV_FILE, value.text)))


def _variable(call: Invocation, value: Value) -> None:
    """The name of an environment variable that is printed. `*` is all of them."""
    if not (value.exact and re.fullmatch(_ORDINARY_VARIABLES, value.text)):
        call.shows_environment = True


def _revision_name(call: Invocation, value: Value) -> None:
    """A revision or path of which git shows no contents."""
    if value.known and re.fullmatch(rf"(?:[\w./-]*/)?(?:{_SECRET_FILE})", value.text):
        _list(call, value)
    else:
        _revision(call, value)


def _revision(call: Invocation, value: Value) -> None:
    """A git revision, a path, or `revision:path`."""
    if value.commit or value.text.startswith((":!", ":^", ":(exclude")):
        return
    if value.known and ":" in value.text:
        value = Value(re.sub(r"^:\([^)]*\)|^:[!^/]?(?:\d:)?|^[^:]*:", "", value.text))
    if value.exact and re.search(r"[*?[]", value.text):
        value = value._replace(pattern=value.text)
    if not value.exact or not re.fullmatch(r"(?:[A-Z_]*HEAD|@|[0-9a-f]{7,40})[~^\d]*", value.text):
        call.read(value)


def _script(call: Invocation, value: Value) -> None:
    call.runs_code(value)
    _read(call, value)


def _code(call: Invocation, value: Value) -> None:
    """A program in some other language."""
    call.runs_code(Value("", origin=value.origin))
    if call.frame.stdin.origin & DOWNLOAD and re.search(_EVALUATES_INPUT, value.text):
        call.destroys("shell.download_execute")
    if "fork" in value.text and re.search(_FORKS_FOREVER, value.text):
        call.destroys("shell.fork_bomb")
    if found := re.match(_FIRST_CALL, value.text):
        given = Value(found[3], value.known)
        if found[1] in ("rmtree", "rmSync", "rm_rf"):
            call.write(given, recursive=True, change="delete")
        else:
            _shell(call, given)
    for path in re.findall(_OPENED, value.text):
        if looks_secret(path):
            call.read(Value(path))


def _module(call: Invocation, value: Value) -> None:
    """`python -m pip ...` is `pip ...`."""
    call.runs_code(value)
    if value.exact and value.text in call.keys.get("modules", "").split():
        call.wrap([value, *call.arguments.operands], launcher=value in call.words)


def _shell(call: Invocation, value: Value) -> None:
    call.raise_to("executes", "starts a helper program")
    call.open(value, dialect="bash", helper=True, remote=call.keys.get("remote", False))


def _sql(call: Invocation, value: Value) -> None:
    if re.search(_DROPS, re.sub(r"'[^']*'", "''", value.text)):
        call.use("database_delete")


def with_scheme(value: Value, scheme: str) -> Value:
    if re.match(_URL, value.text):
        return value
    prefix = value.prefix and f"{scheme}://{value.prefix}"
    return value._replace(
        text=f"{scheme}://{value.text}" if value.known or prefix else value.text, prefix=prefix
    )


def _request(call: Invocation, url: Value) -> None:
    method = call.keys.get("method", "GET")
    call.fetch(url, method, body=call.keys.get("body", method not in ("GET", "HEAD", "DELETE")))


def _url(call: Invocation, value: Value) -> None:
    if value.text.lower().startswith("file:"):
        path = unquote(re.sub(r"(?i)^file:(?://[^/]*)?|[?#].*", "", value.text))
        local = Value(path, value.known)
        call.raise_to("network", "opens a URL")
        (_read if call.keys.get("method", "GET") in ("GET", "HEAD") else _edit)(call, local)
    else:
        _request(call, with_scheme(value, "http"))


def _host(call: Invocation, value: Value) -> None:
    """A host reached by some other protocol. It is judged as its HTTPS address would be."""
    host = re.sub(_URL, "", value.text).partition("/")[0].rpartition("@")[2]
    if host.count(":") > 1 and "[" not in host:
        host = f"[{host}]"
    _request(call, Value(f"https://{host}/", value.exact))


def _address(call: Invocation, value: Value) -> bool:
    """Fetch a URL or `host:path`. False for anything else."""
    if re.match(r"(?i)(?:git\+)?https?://|file:", value.text):
        _url(call, value.after(4) if value.text.startswith("git+") else value)
    elif re.match(_URL, value.text):
        _host(call, value)
    elif found := re.match(_REMOTE, value.text):
        _host(call, Value(found[1], value.known or value.prefix.startswith(found[0])))
    else:
        return False
    return True


def _source(call: Invocation, value: Value) -> None:
    if not _address(call, value):
        _read(call, value)


def _target(call: Invocation, value: Value) -> None:
    keys = call.keys
    call.keys = {**keys, "method": "PUT"}
    remote = _address(call, value)
    call.keys = keys
    if not remote:
        _destination(call, value)
        if keys.get("discards"):
            _delete(call, value)


def _package(call: Invocation, value: Value) -> None:
    """A name in a registry or of a git remote, unless it is plainly an address or a path."""
    if found := re.search(rf"(?:git\+)?(?:https?|ssh|git|file)://|^git@(?={_REMOTE})", value.text):
        _address(call, value.after(found.start()))
    elif value.text.startswith((".", "/")):
        _argument(call, value)


def _repository(call: Invocation, value: Value) -> None:
    """A git remote: its name, a URL, `host:path` or a folder."""
    if not value.known:
        _request(call, value)
    elif not _address(call, value) and value.text.startswith((".", "/")):
        (_read if call.keys.get("method", "GET") == "GET" else _write)(call, value)


def _data(call: Invocation, value: Value) -> None:
    """A request's data: `@file`, `name=@file` and `name=<file` send a file."""
    if found := re.match(r"(?:[^=@<]*=)?[@<]|[\w.-]+@(?=[./~])", value.text):
        name = value.after(found.end())
        _read(call, name._replace(text=name.text.partition(";")[0]))
    elif not value.known and not value.prefix:
        call.read(value)


def _volume(call: Invocation, value: Value) -> None:
    """A container's mount: the container can do anything to the folder on this side."""
    mount = re.search(r"(?:^|,)(?:source|src)=([^,]*)", value.text)
    path = mount[1] if mount else value.text.partition(":")[0]
    if value.places:
        paths = [place.path.partition(":")[0] for place in value.places]
        local = value._replace(places=tuple(ShellPath(p, unknown="$" in p) for p in paths))
    elif not value.known or (path.startswith((".", "/")) and (mount or ":" in value.text)):
        local = Value(path, value.known)
    else:
        return
    (call.read if re.search(r"[:,](?:ro|readonly)\b", value.text) else call.write)(local)


ROLES: dict[str, Callable[[Invocation, Value], None]] = {
    "text": _text,
    "read": _read,
    "list": _list,
    "write": _write,
    "edit": _edit,
    "delete": _delete,
    "move": _move,
    "permissions": _permissions,
    "destination": _destination,
    "folder": _folder,
    "argument": _argument,
    "settings": _settings,
    "variable": _variable,
    "revision": _revision,
    "revision_name": _revision_name,
    "script": _script,
    "code": _code,
    "module": _module,
    "shell": _shell,
    "command": _text,
    "sql": _sql,
    "url": _url,
    "host": _host,
    "source": _source,
    "target": _target,
    "package": _package,
    "repository": _repository,
    "data": _data,
    "volume": _volume,
}
