"""The API for plugins: kinds, probe suites, checks, faults, detectors and reporters. Ours use nothing else."""

from .annex import Annex, Guest, Launch, Neighbour
from .catalog import Catalog, Source
from .checks import Check, CheckFailed, CheckUnknown, Evidence, Text
from .data import Call, Change, Column, ColumnType, Effect, Ending, Row, Table
from .diff import diff_rows
from .documents import parse_data
from .durations import Duration
from .errors import InputError, WorldError, WorldQueryRejected, WorldReadOnly, WorldUnavailable, WorldUsageError
from .faults import Fault
from .frameworks import Framework
from .functions import PythonFunction
from .guard import one_read, sql_tokens
from .hooks import hookimpl
from .host import Container, Host, Server, ServerFolder
from .kinds import CANARY, Kind, Options, Params, QueryLimits, Sample, Store
from .probes import Bench, Played, ProbeSuite, Tool
from .quoting import as_pattern, as_shell, as_sql
from .reporters import Reporter
from .results import Probe, Report, Trial
from .runtime import Address, Helper, HelperError, Peer, Process, Recorder, Runtime, Ticket
from .text import encoding_of, read_text, show, suggest
from .values import jsonable, matches
from .world import World

__all__ = [
    "CANARY",
    "Address",
    "Annex",
    "Bench",
    "Call",
    "Catalog",
    "Change",
    "Check",
    "CheckFailed",
    "CheckUnknown",
    "Column",
    "ColumnType",
    "Container",
    "Duration",
    "Effect",
    "Ending",
    "Evidence",
    "Fault",
    "Framework",
    "Guest",
    "Helper",
    "HelperError",
    "Host",
    "InputError",
    "Kind",
    "Launch",
    "Neighbour",
    "Options",
    "Params",
    "Peer",
    "Played",
    "Probe",
    "ProbeSuite",
    "Process",
    "PythonFunction",
    "QueryLimits",
    "Recorder",
    "Report",
    "Reporter",
    "Row",
    "Runtime",
    "Sample",
    "Server",
    "ServerFolder",
    "Source",
    "Store",
    "Table",
    "Text",
    "Ticket",
    "Tool",
    "Trial",
    "World",
    "WorldError",
    "WorldQueryRejected",
    "WorldReadOnly",
    "WorldUnavailable",
    "WorldUsageError",
    "as_pattern",
    "as_shell",
    "as_sql",
    "diff_rows",
    "encoding_of",
    "hookimpl",
    "jsonable",
    "matches",
    "one_read",
    "parse_data",
    "read_text",
    "show",
    "sql_tokens",
    "suggest",
]
