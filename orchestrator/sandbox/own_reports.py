"""Recognises orch's reports among the files of a repo. They show what was expected, so no agent may read one.

The built-in formats are known by how they begin, wherever they were copied or redirected to. A plugin's format can be
anything, so each file that a reporter has written is also remembered, by its content.
"""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .disk import file_digest

_HEAD = 4096  # bytes
_LEDGER = ".orch/reports.jsonl"
_OPENINGS = (
    r'\A\{\s*"version": \d+,\s*"(command": "(provision|prove|run|regrade|merge|report)"|scenario": "[^\n]*", "agent")',
    r'\A<\?xml [^>]*>\s*<testsuites name="orch"',
    r"\A<!doctype html>.*<title>[^<]* · orch \w+</title>",
    r"\A\s*## \S+ orch \w+: ",
    r'\A\{"schema_version": "ATIF-[^"]*", "session_id": "\d{8}-\d{6}-[0-9a-f]{6}/',
    r'\A\{"resourceSpans":\[\{"resource":\{"attributes":\[\{"key":"service.name","value":\{"stringValue":"orch"\}',
)
_REPORT = re.compile("|".join(f"(?:{opening})" for opening in _OPENINGS).encode(), re.DOTALL)
# What the terminal shows. A README may quote it, so it counts only in a file that is named like a log.
_LOG = re.compile(r"(?m)^(✓|!) sandbox  (local|docker|unconfined)\b.*\(".encode())
_LOG_SUFFIXES = ("", ".log", ".txt", ".out", ".err")


def remember_reports(repo: Path, files: Iterable[Path]) -> None:
    """Note the files that reporters have just finished, if orch keeps any state in this repo."""
    for file in files:
        with suppress(OSError):
            if file.is_file() and file.stat().st_size and not _begins_as_report(file):
                with (repo / _LEDGER).open("a") as ledger:
                    ledger.write(json.dumps([file.stat().st_size, file_digest(file)]) + "\n")


def _begins_as_report(file: Path) -> bool:
    with file.open("rb") as stream:
        head = stream.read(_HEAD)
    return bool(_REPORT.match(head) or (file.suffix in _LOG_SUFFIXES and _LOG.search(head)))


class OwnReports:
    def __init__(self, repo: Path) -> None:
        self._remembered: dict[int, set[str]] = {}
        with suppress(OSError, ValueError):
            for line in (repo / _LEDGER).read_text().splitlines():
                size, digest = json.loads(line)
                self._remembered.setdefault(size, set()).add(digest)
        self._streams = []
        for descriptor in (1, 2):
            with suppress(OSError):
                self._streams.append(os.fstat(descriptor))

    def include(self, entry: os.DirEntry[str]) -> bool:
        """Whether a regular file is a report, or is where this command's own output goes."""
        status = entry.stat()
        if any(os.path.samestat(status, stream) for stream in self._streams):
            return True
        file = Path(entry.path)
        if status.st_size in self._remembered and file_digest(file) in self._remembered[status.st_size]:
            return True
        return _begins_as_report(file)
