"""Setting variables, and telling those that change what programs do from those that do not."""

from __future__ import annotations

import re
from collections.abc import Sequence

from agentguard.guards.shell.invocation import Invocation, ShellFrame
from agentguard.guards.shell.state import MAX_VARIABLES, UNKNOWN, State, Value, is_number, unknown

# What may be put in a program's environment: any other name is not known to be harmless.
_HARMLESS = (
    r"(?s)(?:LANG|LANGUAGE|LC_[A-Z]+|TERM)=[\w.@:-]*|TZ=[\w+:-]*(?:/[\w+-]+)*"
    r"|(?:NO_COLOR|FORCE_COLOR|CLICOLOR(?:_FORCE)?|COLUMNS|LINES|CI|GREP_COLORS?|LS_COLORS"
    r"|TIME_STYLE|BLOCK_SIZE|RUST_BACKTRACE|GIT_OPTIONAL_LOCKS|GIT_TERMINAL_PROMPT"
    r"|DEBIAN_FRONTEND|PYTHON(?:UNBUFFERED|DONTWRITEBYTECODE|HASHSEED|UTF8))=.*"
    r"|(?:GIT_|GH_|MAN|AWS_|SYSTEMD_)?PAGER=(?:cat)?"
)
# Even with no `export`, these matter: the shell reads them, or they are often exported already.
_LIVE = (
    r"[A-Z]*PATH|.*_(?:LIBRARY_PATH|CONFIG_PATH|HOME|OPTS|OPTIONS|PROXY|proxy)|.*(?:PAGER|EDITOR)"
    r"|(?:BASH|LD_|DYLD_|GIT_|SSH_|XDG_|PYTHON|PERL|RUBY|NODE_|NPM_|npm_|PIP_|UV_|CARGO_|RUST"
    r"|DOCKER_|KUBE|AWS_|GH_|LESS|HIST|SUDO_|LC_|MALLOC|GLIBC|GCONV|COMP_|READLINE|ZDOT|PYTEST).*"
    r"|HOME|PWD|OLDPWD|ENV|SHELL|SHELLOPTS|PS[0-4]|PROMPT.*|RPS1|RPROMPT|GLOBIGNORE|EXECIGNORE"
    r"|TMPDIR|VISUAL|BROWSER|POSIXLY_CORRECT|LANG|TERM|TERMINFO|TZ|TAPE|GZIP|BZIP2?|XZ_.*|MANOPT"
    r"|GO(?:FLAGS|ROOT|PROXY|ENV|TOOLCHAIN)|VIRTUAL_ENV|CC|CXX|MAKEFLAGS|MAIL|INPUTRC|TMOUT"
    r"|(?:READ)?NULLCMD|path|cdpath|fpath|histchars|auto_resume"
    # zsh's.
    r"|(?:man|mail|module_)path|argv|(?:dis_)?(?:commands|functions|[gs]?aliases|builtins)|options"
    r"|nameddirs|dirstack|prompt|psvar|watch|\w+_functions|TMPPREFIX|USERNAME|E?GID|STTY|ARGV0"
)
# Bash or zsh treats what is assigned to these as arithmetic.
_INTEGERS = (
    r"S?RANDOM|OPTIND|HISTCMD|SECONDS|LINENO|MAILCHECK|COLUMNS|LINES|SHLVL|SAVEHIST|ERRNO|E?UID"
    r"|FUNCNEST|KEYTIMEOUT|LISTMAX|TRY_BLOCK_\w+|ZLE_RPROMPT_INDENT"
)
# Bash sets these by itself, or refuses to have them set.
_AUTOMATIC = ("_", "REPLY", "OPTARG", "PIPESTATUS", "FUNCNAME", "DIRSTACK", "GROUPS", "UID", "EUID")


def bind(name: str, value: Value, frame: ShellFrame, *, exported: bool = False) -> bool:
    """Set a variable. True if that can change what a program does."""
    if name in frame.walk.fixed or name in _AUTOMATIC:
        value = unknown(origin=value.origin)
    state = frame.state.assign(name, value)
    if f"{name}[@]" in state.variables:
        state = state.assign(f"{name}[@]", UNKNOWN)
    setting = f"{name}={value.text if value.exact else '$?'}"
    matters = exported or re.fullmatch(_LIVE, name) is not None
    matters = matters and not re.fullmatch(_HARMLESS, setting)
    matters = matters or (bool(re.fullmatch(_INTEGERS, name)) and not is_number(value))
    if matters and setting not in state.settings and len(state.settings) < MAX_VARIABLES:
        state = state._replace(settings=(*state.settings, setting))
    frame.state = state
    return matters


def bind_in_shell(name: str, value: Value, frame: ShellFrame) -> None:
    """The change outlives the command line if the shell does, so it is a command of its own."""
    if bind(name, value, frame):
        setting = f"{name}={value.text}"
        call = Invocation(frame.nested(levels=0), [Value(setting)], setting)
        call.raise_to("unknown", "can change what later commands do")


def is_name(value: Value) -> bool:
    return value.exact and value.text.isascii() and value.text.isidentifier()


def mark_array(name: str, kind: str, frame: ShellFrame) -> None:
    """`kind` is "A" for an array with keys, and "a" for what is or may be any other."""
    frame.state = frame.state.assign(f"{name}[]", Value(kind))


def note_likely(name: str, items: Sequence[str], frame: ShellFrame) -> None:
    """What an array, or a variable that was read, probably holds. It never approves anything."""
    frame.state = frame.state.assign(f"{name}[@]", Value("\0".join(items)))


def likely(name: str, state: State) -> list[str]:
    noted = state.variables.get(f"{name}[@]", UNKNOWN)
    return noted.text.split("\0") if noted.known else []


def may_be_array(name: str, state: State) -> bool:
    return f"{name}[]" in state.variables or len(state.variables) >= MAX_VARIABLES


def is_keyed(name: str, state: State) -> bool:
    return state.variables.get(f"{name}[]") == Value("A")
