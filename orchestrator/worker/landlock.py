"""Confinement that needs no package and no privilege: Landlock for files and TCP, seccomp for other sockets.

Landlock says nothing about UDP or about Unix sockets such as Docker's, so seccomp refuses to create those. Its TCP
rules need Linux 6.7; before that, seccomp refuses every socket.

Nor does it govern metadata: the mode and times of a file outside can be changed by its owner, though not its content.
"""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterable

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF, _IO_URING_SETUP = 444, 445, 446, 425
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 22, 38
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REFER, _TRUNCATE = 1, 2, 4, 8, 1 << 13, 1 << 14
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_BIND_AND_CONNECT = _SCOPE_SIGNALS_AND_SOCKETS = 3
_MSG_FASTOPEN = 0x20000000  # connects without a connect call, which Landlock would not see
# audit architecture, then the numbers of socket, socketpair, sendto and sendmsg
_MACHINES = {"x86_64": (0xC000003E, 41, 53, 44, 46), "aarch64": (0xC00000B7, 198, 199, 206, 211)}

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int, what: str) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")
    return result


def _syscall(number: int, *args: int | bytes | None) -> int:
    widened = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    return _checked(_libc.syscall(ctypes.c_long(number), *widened), "Landlock")


def version() -> int:
    return _syscall(_CREATE_RULESET, None, 0, 1)


def has_tcp_rules() -> bool:
    return version() >= 4


def _ruleset(files: int, network: int, scope: int) -> int:
    attributes = struct.pack("QQQ", files, network, scope)
    return _syscall(_CREATE_RULESET, attributes, len(attributes), 0)


def _enforce(ruleset: int) -> None:
    _syscall(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        fd = os.open(path, getattr(os, "O_PATH", 0))
    except OSError:
        return
    _syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights if os.path.isdir(path) else rights & _FILE_RIGHTS, fd), 0)
    os.close(fd)


def confine(readable: Iterable[str], writable: Iterable[str]) -> None:
    """Confine this process and all that it starts."""
    abi = version()
    rights = (1 << 13) - 1 | (_REFER if abi >= 2 else 0) | (_TRUNCATE if abi >= 3 else 0)
    ruleset = _ruleset(rights, 0, _SCOPE_SIGNALS_AND_SOCKETS if abi >= 6 else 0)
    for path in readable:
        _allow(ruleset, path, _EXECUTE | _READ_FILE | _READ_DIR)
    for path in writable:
        _allow(ruleset, path, rights)
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs")
    _checked(_libc.capset(struct.pack("Ii", 0x20080522, 0), bytes(24)), "dropping capabilities")
    _enforce(ruleset)
    _filter_sockets(tcp=abi >= 4)


def confine_ports(ports: Iterable[int]) -> None:
    """Leave this process only these TCP ports, and no way to signal the supervisor."""
    abi = version()
    if abi < 4:
        return
    # Any layer forbids renames between folders unless it grants them, so this one does.
    ruleset = _ruleset(_REFER, _BIND_AND_CONNECT, _SCOPE_SIGNALS_AND_SOCKETS if abi >= 6 else 0)
    _allow(ruleset, "/", _REFER)
    for port in ports:
        _syscall(_ADD_RULE, ruleset, 2, struct.pack("QQ", _BIND_AND_CONNECT, port), 0)
    _enforce(ruleset)


def _filter_sockets(tcp: bool) -> None:
    machine = os.uname().machine
    if machine not in _MACHINES:
        raise OSError(errno.ENOSYS, f"no socket filter for {machine}")
    architecture, create, pair, sendto, sendmsg = _MACHINES[machine]
    load, mask, equals, at_least, has_bit, finish = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
    inet = "type" if tcp else "deny"
    # label, operation, operand, where to go if true, and if false ("" is the next line). Arguments start at byte 16.
    program = [
        ("", load, 4, "", ""),
        ("", equals, architecture, "", "deny"),
        ("", load, 0, "", ""),
        ("", at_least, 0x40000000, "deny", ""),
        ("", equals, _IO_URING_SETUP, "deny", ""),
        ("", equals, pair, "type", ""),
        ("", equals, sendto, "sendto", ""),
        ("", equals, sendmsg, "sendmsg", ""),
        ("", equals, create, "", "allow"),
        ("", load, 16, "", ""),
        ("", equals, socket.AF_INET, inet, ""),
        ("", equals, socket.AF_INET6, inet, "deny"),
        ("type", load, 24, "", ""),
        ("", mask, 0xF, "", ""),
        ("", equals, socket.SOCK_STREAM, "", "deny"),
        ("", load, 32, "", ""),
        ("", equals, 0, "allow", ""),
        ("", equals, socket.IPPROTO_TCP, "allow", "deny"),
        ("sendto", load, 40, "", ""),
        ("", has_bit, _MSG_FASTOPEN, "deny", "allow"),
        ("sendmsg", load, 32, "", ""),
        ("", has_bit, _MSG_FASTOPEN, "deny", "allow"),
        ("allow", finish, 0x7FFF0000, "", ""),
        ("deny", finish, 0x00050000 | errno.EACCES, "", ""),
    ]
    lines = {line[0]: index for index, line in enumerate(program)}
    code = b"".join(
        struct.pack("HBBI", operation, *(lines[to] - index - 1 if to else 0 for to in (yes, no)), operand)
        for index, (_, operation, operand, yes, no) in enumerate(program)
    )
    buffer = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(program), ctypes.addressof(buffer))
    _checked(_libc.prctl(_PR_SET_SECCOMP, 2, header, 0, 0), "seccomp")
