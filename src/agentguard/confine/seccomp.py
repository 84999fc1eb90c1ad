"""The seccomp filter: the system calls that neither mounts nor Landlock can judge."""

from __future__ import annotations

import errno
import os
import struct
from collections.abc import Iterable, Mapping
from functools import cache
from typing import TypeAlias

from agentguard.confine.tree import RLIMIT_LOCKS

ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
"""The column in `_NUMBERS`, and the kernel's name for the calling convention."""

_NUMBERS = """
    ioctl 16 29        shmget 29 194       shmat 30 196        shmctl 31 195
    socket 41 198      sendto 44 206       sendmsg 46 211      listen 50 201
    socketpair 53 199  clone 56 220        semget 64 190       semop 65 193
    semctl 66 191      msgget 68 186       msgsnd 69 189       msgrcv 70 188
    msgctl 71 187      chmod 90 -          fchmod 91 52        chown 92 -
    fchown 93 55       lchown 94 -         syslog 103 116      capset 126 91
    utime 132 -        setrlimit 160 164   setxattr 188 5      lsetxattr 189 6
    fsetxattr 190 7    removexattr 197 14  lremovexattr 198 15 fremovexattr 199 16
    semtimedop 220 192 utimes 235 -        mq_open 240 180     mq_unlink 241 181
    add_key 248 217    request_key 249 218 keyctl 250 219      fchownat 260 54
    futimesat 261 -    fchmodat 268 53     unshare 272 97      utimensat 280 88
    perf_event_open 298 241                prlimit64 302 261   sendmmsg 307 269
    seccomp 317 277    bpf 321 280         userfaultfd 323 282 io_uring_setup 425 425
    clone3 435 435     fchmodat2 452 452
"""
_FIRST_UNKNOWN = 463  # setxattrat. Programs fall back from newer calls, as on an older kernel.

Code: TypeAlias = list[tuple[int, int, int, int]]
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
ALLOW: Code = [(_RETURN, 0, 0, 0x7FFF0000)]
NOTIFY: Code = [(_RETURN, 0, 0, 0x7FC00000)]

CLONE_NEWUSER = 0x10000000
TIOCSTI, TIOCLINUX = 0x5412, 0x541C
FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR = 0x40086602, 0x401C5820
MSG_FASTOPEN = 0x20000000
AF_UNIX, AF_INET, AF_INET6, AF_NETLINK = 1, 2, 10, 16
SOCK_STREAM, SOCK_SEQPACKET, IPPROTO_TCP = 1, 5, 6


@cache
def numbers() -> dict[str, int]:
    column, words = ARCHITECTURES[os.uname().machine][0], _NUMBERS.split()
    pairs = zip(words[::3], words[1 + column :: 3], strict=True)
    return {name: int(number) for name, number in pairs if number != "-"}


def fail(number: int = errno.EPERM) -> Code:
    return [(_RETURN, 0, 0, 0x00050000 | number)]


def when(argument: int, values: Iterable[int], then: Code, *, mask: int | None = None) -> Code:
    """Only the low half of an argument counts, as the kernel takes these for an `int`."""
    code: Code = [(_LOAD, 0, 0, 16 + 8 * argument)]
    if mask is not None:
        code.append((_AND, 0, 0, mask))
    values = list(values)
    for left, value in enumerate(reversed(values)):
        code.insert(1 + (mask is not None), (_IF_EQUAL, left, 0 if left else len(then), value))
    return code + then


def when_flag(argument: int, flag: int, then: Code) -> Code:
    return [(_LOAD, 0, 0, 16 + 8 * argument), (_IF_ANY, 0, len(then), flag), *then]


def _each(names: str, code: Code) -> dict[str, Code]:
    return dict.fromkeys(names.split(), code)


def _shared() -> dict[str, Code]:
    high_half_is_zero = [(_LOAD, 0, 0, 36), (_IF_EQUAL, 0, 1, 0), *ALLOW]
    only_reading = when(2, [0], high_half_is_zero + fail())
    return {
        # Typing into the operator's terminal.
        "ioctl": when(1, [TIOCSTI, TIOCLINUX], fail()) + ALLOW,
        # The mark by which the command's processes are found.
        "setrlimit": when(0, [RLIMIT_LOCKS], fail()) + ALLOW,
        "prlimit64": only_reading + when(1, [RLIMIT_LOCKS], fail()) + ALLOW,
        # A new user namespace brings capabilities. The filter cannot see clone3's flags.
        **_each("clone unshare", when_flag(0, CLONE_NEWUSER, fail()) + ALLOW),
        **_each("clone3 io_uring_setup", fail(errno.ENOSYS)),
        **_each("add_key request_key keyctl bpf perf_event_open userfaultfd syslog", fail()),
    }


@cache
def for_namespaces() -> bytes:
    # Other families, such as vsock, reach past a network namespace.
    families = when(0, [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK], ALLOW)
    return _assemble(_shared() | {"socket": families + fail(errno.EAFNOSUPPORT)})


@cache
def for_landlock(*, tcp: bool, unix: bool, notify: bool) -> bytes:
    rules, refuse = _shared(), fail(errno.EACCES)
    rules["prlimit64"] = when(0, [0], rules["prlimit64"]) + fail()
    rules["ioctl"] = when(1, [FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR], fail()) + rules["ioctl"]
    rules |= _each("shmget shmat shmctl semget semop semtimedop semctl", fail())
    rules |= _each("msgget msgsnd msgrcv msgctl mq_open mq_unlink", fail())
    rules |= _each("setxattr lsetxattr fsetxattr", fail(errno.ENOTSUP))
    rules |= _each("removexattr lremovexattr fremovexattr", fail(errno.ENOTSUP))
    rules["socket"] = refuse
    if tcp:
        # Landlock's port rules miss MPTCP, Fast Open, and listening on a port picked by the kernel.
        plain = when(1, [SOCK_STREAM], when(2, [0, IPPROTO_TCP], ALLOW) + refuse, mask=0xF)
        rules["socket"] = when(0, [AF_INET], plain + refuse) + refuse
        rules |= _each("sendto sendmmsg", when_flag(3, MSG_FASTOPEN, refuse) + ALLOW)
        rules |= {"sendmsg": when_flag(2, MSG_FASTOPEN, refuse) + ALLOW, "listen": refuse}
    if unix:
        rules["socket"] = when(0, [AF_UNIX], ALLOW) + rules["socket"]
    # One of a pair of datagram sockets can still send to any address.
    pair = ALLOW if unix else when(1, [SOCK_STREAM, SOCK_SEQPACKET], ALLOW, mask=0xF) + refuse
    rules["socketpair"] = when(0, [AF_UNIX], pair) + refuse
    if notify:
        rules |= _each("chmod fchmod fchmodat chown fchown lchown fchownat utimensat", NOTIFY)
        rules |= _each("fchmodat2 utime utimes futimesat", fail(errno.ENOSYS))
    return _assemble(rules)


def _assemble(rules: Mapping[str, Code]) -> bytes:
    """Each rule's code must end in a return. Calls that share a rule share its code."""
    shared: dict[tuple[tuple[int, int, int, int], ...], list[int]] = {}
    for name, number in numbers().items():
        if name in rules:
            shared.setdefault(tuple(rules[name]), []).append(number)
    absent, architecture = fail(errno.ENOSYS), ARCHITECTURES[os.uname().machine][1]
    code: Code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), *absent]
    code += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _FIRST_UNKNOWN), *absent]
    for body, calls in shared.items():
        for left, number in zip(range(len(calls) - 1, -1, -1), calls, strict=True):
            code.append((_IF_EQUAL, left, 0 if left else len(body), number))
        code += body
    return b"".join(struct.pack("HBBI", *step) for step in code + ALLOW)
