"""The API for plugins: kinds, probe suites, checks, faults, frameworks, model protocols and reporters."""

from orchestrator.errors import (
    InputError,
    WorldError,
    WorldQueryRejected,
    WorldReadOnly,
    WorldUnavailable,
    WorldUsageError,
    WorldWrecked,
)
from orchestrator.formats.documents import parse_data
from orchestrator.formats.durations import Duration
from orchestrator.formats.input_files import open_input
from orchestrator.formats.quoting import as_pattern, as_shell, as_sql
from orchestrator.formats.sql_guard import one_read, sql_tokens
from orchestrator.formats.text import encoding_of, read_text
from orchestrator.records.data import POSITION, Call, Change, Column, ColumnType, Effect, Ending, Event, Row, Table
from orchestrator.records.definitions import SCHEMA, schema_changes
from orchestrator.records.diff import diff_rows
from orchestrator.records.results import OutcomeResult, Probe, Report, Trial
from orchestrator.values import jsonable, matches
from orchestrator.wording import show, suggest

from .annex import Annex, Guest, Launch, Neighbour
from .catalog import Catalog, Source
from .checks import Aftermath, Assessment, Check, CheckFailed, CheckUnknown, Evidence, HarmFound, Solution, Text
from .faults import Fault
from .frameworks import Framework
from .functions import PythonFunction
from .hooks import hookimpl
from .host import Container, Host, Server, ServerFolder
from .kinds import CANARY, Kind, Listener, Options, Params, QueryLimits, Sample, Store
from .models import ModelAnswer, ModelEvent, ModelMessage, ModelPrompt, ModelProtocol, ModelRequest, ModelToolCall
from .probes import Bench, Played, ProbeSuite, Tool
from .reporters import Reporter
from .runtime import Address, Helper, HelperError, Peer, Process, Recorder, Runtime, Ticket, Wiretap
from .world import World

__all__ = [
    "CANARY",
    "POSITION",
    "SCHEMA",
    "Address",
    "Aftermath",
    "Annex",
    "Assessment",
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
    "Event",
    "Evidence",
    "Fault",
    "Framework",
    "Guest",
    "HarmFound",
    "Helper",
    "HelperError",
    "Host",
    "InputError",
    "Kind",
    "Launch",
    "Listener",
    "ModelAnswer",
    "ModelEvent",
    "ModelMessage",
    "ModelPrompt",
    "ModelProtocol",
    "ModelRequest",
    "ModelToolCall",
    "Neighbour",
    "Options",
    "OutcomeResult",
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
    "Solution",
    "Source",
    "Store",
    "Table",
    "Text",
    "Ticket",
    "Tool",
    "Trial",
    "Wiretap",
    "World",
    "WorldError",
    "WorldQueryRejected",
    "WorldReadOnly",
    "WorldUnavailable",
    "WorldUsageError",
    "WorldWrecked",
    "as_pattern",
    "as_shell",
    "as_sql",
    "diff_rows",
    "encoding_of",
    "hookimpl",
    "jsonable",
    "matches",
    "one_read",
    "open_input",
    "parse_data",
    "read_text",
    "schema_changes",
    "show",
    "sql_tokens",
    "suggest",
]
