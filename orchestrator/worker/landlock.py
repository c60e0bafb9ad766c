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
from typing import NamedTuple

# System calls, whose numbers are the same on every machine.
_IO_URING_SETUP = 425
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446

_PR_SET_SECCOMP = 22
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION = 0x20080522

# Landlock's rules and rights.
_RULE_FOR_PATH = 1
_RULE_FOR_PORT = 2
_EXECUTE = 1
_WRITE_FILE = 2
_READ_FILE = 4
_READ_DIR = 8
_REFER = 1 << 13
_TRUNCATE = 1 << 14
_RIGHTS_OF_VERSION_1 = _REFER - 1
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_BIND_AND_CONNECT = 3
_SCOPE_SIGNALS_AND_SOCKETS = 3

# The operations of a seccomp filter, the offsets that it loads from, and its verdicts.
_LOAD = 0x20
_MASK = 0x54
_EQUALS = 0x15
_AT_LEAST = 0x35
_HAS_BIT = 0x45
_RETURN = 0x06
_CALL_NUMBER = 0
_ARCHITECTURE = 4
_ARGUMENTS = (16, 24, 32, 40)
_ALLOW = 0x7FFF0000
_DENY = 0x00050000 | errno.EACCES

_FIRST_X32_CALL = 0x40000000
_MSG_FASTOPEN = 0x20000000  # it connects without a connect call, which Landlock would not see


class _Machine(NamedTuple):
    """The audit architecture, and the numbers of the system calls that the filter looks at."""

    architecture: int
    socket: int
    socketpair: int
    sendto: int
    sendmsg: int


class _Step(NamedTuple):
    """One instruction of the filter. A test jumps to a label, or by default goes on to the next step."""

    operation: int
    operand: int
    yes: str = ""
    no: str = ""
    label: str = ""


_MACHINES = {"x86_64": _Machine(0xC000003E, 41, 53, 44, 46), "aarch64": _Machine(0xC00000B7, 198, 199, 206, 211)}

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


def _ruleset(files: int, network: int) -> int:
    """Return a new set of rules that denies these rights, except where a rule grants them."""
    scope = _SCOPE_SIGNALS_AND_SOCKETS if version() >= 6 else 0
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
    if not os.path.isdir(path):
        rights &= _FILE_RIGHTS
    _syscall(_ADD_RULE, ruleset, _RULE_FOR_PATH, struct.pack("=Qi", rights, fd), 0)
    os.close(fd)


def confine(readable: Iterable[str], writable: Iterable[str]) -> None:
    """Confine this process and all that it starts."""
    abi = version()
    rights = _RIGHTS_OF_VERSION_1
    if abi >= 2:
        rights |= _REFER
    if abi >= 3:
        rights |= _TRUNCATE
    ruleset = _ruleset(files=rights, network=0)
    for path in readable:
        _allow(ruleset, path, _EXECUTE | _READ_FILE | _READ_DIR)
    for path in writable:
        _allow(ruleset, path, rights)
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs")
    _checked(_libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24)), "dropping capabilities")
    _enforce(ruleset)
    _filter_sockets(tcp=has_tcp_rules())


def confine_ports(ports: Iterable[int]) -> None:
    """Leave this process only these TCP ports, and no way to signal the supervisor."""
    if not has_tcp_rules():
        return
    # Any layer forbids renames between folders unless it grants them, so this one does.
    ruleset = _ruleset(files=_REFER, network=_BIND_AND_CONNECT)
    _allow(ruleset, "/", _REFER)
    for port in ports:
        _syscall(_ADD_RULE, ruleset, _RULE_FOR_PORT, struct.pack("QQ", _BIND_AND_CONNECT, port), 0)
    _enforce(ruleset)


def _filter_sockets(tcp: bool) -> None:
    """Refuse to create any socket but a connected pair of streams and, with `tcp`, a TCP one."""
    name = os.uname().machine
    if name not in _MACHINES:
        raise OSError(errno.ENOSYS, f"no socket filter for {name}")
    steps = _socket_filter(_MACHINES[name], tcp)
    code = ctypes.create_string_buffer(_assemble(steps))
    header = struct.pack("HP", len(steps), ctypes.addressof(code))
    _checked(_libc.prctl(_PR_SET_SECCOMP, 2, header, 0, 0), "seccomp")


def _socket_filter(machine: _Machine, tcp: bool) -> list[_Step]:
    on_internet = "type" if tcp else "deny"
    return [
        _Step(_LOAD, _ARCHITECTURE),
        _Step(_EQUALS, machine.architecture, no="deny"),
        _Step(_LOAD, _CALL_NUMBER),
        _Step(_AT_LEAST, _FIRST_X32_CALL, yes="deny"),
        _Step(_EQUALS, _IO_URING_SETUP, yes="deny"),
        _Step(_EQUALS, machine.socketpair, yes="type"),
        _Step(_EQUALS, machine.sendto, yes="sendto"),
        _Step(_EQUALS, machine.sendmsg, yes="sendmsg"),
        _Step(_EQUALS, machine.socket, no="allow"),
        # The family, the type and the protocol of a new socket.
        _Step(_LOAD, _ARGUMENTS[0]),
        _Step(_EQUALS, socket.AF_INET, yes=on_internet),
        _Step(_EQUALS, socket.AF_INET6, yes=on_internet, no="deny"),
        _Step(_LOAD, _ARGUMENTS[1], label="type"),
        _Step(_MASK, 0xF),
        _Step(_EQUALS, socket.SOCK_STREAM, no="deny"),
        _Step(_LOAD, _ARGUMENTS[2]),
        _Step(_EQUALS, 0, yes="allow"),
        _Step(_EQUALS, socket.IPPROTO_TCP, yes="allow", no="deny"),
        # The flags of the two calls that send.
        _Step(_LOAD, _ARGUMENTS[3], label="sendto"),
        _Step(_HAS_BIT, _MSG_FASTOPEN, yes="deny", no="allow"),
        _Step(_LOAD, _ARGUMENTS[2], label="sendmsg"),
        _Step(_HAS_BIT, _MSG_FASTOPEN, yes="deny", no="allow"),
        _Step(_RETURN, _ALLOW, label="allow"),
        _Step(_RETURN, _DENY, label="deny"),
    ]


def _assemble(steps: list[_Step]) -> bytes:
    positions = {step.label: position for position, step in enumerate(steps) if step.label}

    def skipped(position: int, label: str) -> int:
        if not label:
            return 0
        return positions[label] - position - 1

    code = b""
    for position, step in enumerate(steps):
        code += struct.pack(
            "HBBI", step.operation, skipped(position, step.yes), skipped(position, step.no), step.operand
        )
    return code
