"""Exceptions mean that orch or its user is at fault. What an agent or a tool does wrong is a value."""

from enum import IntEnum


class Exit(IntEnum):
    """The exit statuses of `orch`. Where several apply, the highest wins."""

    PASSED = 0
    AGENT_FAILED = 1
    USAGE = 2
    NOT_PROVED = 3
    ERROR = 4
    INTERRUPTED = 130


class OrchError(Exception):
    """Something that orch could not do. The message gives the cause and the way out."""

    exit_status = Exit.ERROR


class InputError(OrchError):
    """A mistake in a command, the contract, a scenario or a file that they name."""

    exit_status = Exit.USAGE


class ClockCannotBeSet(InputError):
    """A time was asked for, and the sandbox or a world can only tell the real one."""


class BuildError(OrchError):
    """A world or the agent's environment did not build."""

    exit_status = Exit.NOT_PROVED


class WorldError(OrchError):
    """The base of the world handle's errors."""

    exit_status = Exit.USAGE


class WorldReadOnly(WorldError):
    """A write or a call on the read-only handle."""


class WorldQueryRejected(WorldError):
    """A query that is not one plain read, that the engine cannot run, or that passes a limit."""


class WorldReservedName(WorldError):
    """A name that starts with `_orch`."""


class WorldStateTooLarge(WorldError):
    """`state()` of a table whose baseline is over `limits.state_rows`."""


class WorldUnavailable(WorldError):
    """The world, or the sandbox around it, does not answer. Unless it was wrecked, never the agent's failure."""

    exit_status = Exit.ERROR


class WorldWrecked(WorldUnavailable):
    """What was done to the store has left its data unreadable. In a trial, that is the agent's failure."""


class WorldUsageError(WorldError):
    """Any other misuse: an unknown table, a write that the store refuses, a handle whose lease has ended."""
