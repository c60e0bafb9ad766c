"""The `sqlite` kind.

The database is a file inside the sandbox, as SQLite's locks do not work across a shared mount. So all work on it is
done there, by a helper that uses the agent's own SQLite. A reset restores the baseline's bytes, which makes it exact
whatever the schema holds.
"""

from pathlib import Path, PurePosixPath

from pydantic import field_validator

from orchestrator.plugin import Kind, Options, Runtime, Sample, hookimpl

from .store import SqliteStore


class SqliteOptions(Options):
    path: str | None = None
    """Where the agent expects the file, under `runtime.root`, if it cannot be told."""

    @field_validator("path")
    @classmethod
    def _relative(cls, path: str | None) -> str | None:
        if path is not None and (PurePosixPath(path).is_absolute() or not PurePosixPath(path).name):
            raise ValueError(f"{path} should be a file's path, relative to the agent's working directory")
        return path


class Sqlite(Kind[SqliteOptions]):
    """A SQLite database file."""

    id = "sqlite"
    options_model = SqliteOptions
    placeholders = ("path", "url")

    @classmethod
    def samples(cls) -> list[Sample]:
        table = "CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT)"
        return [Sample({"build": [{"sql": table}, {"rows": {"notes": [{"body": "one"}, {"body": "two"}]}}]})]

    @classmethod
    def included_files(cls, file: Path) -> list[Path]:
        """A database's latest rows may be in its write-ahead log."""
        return [file.with_name(file.name + suffix) for suffix in ("-wal", "-journal")]

    def clock_obstacle(self) -> str:
        return ""

    def open(self, runtime: Runtime, baseline: Path | None) -> SqliteStore:
        path = runtime.in_repo(self.options.path) if self.options.path else f"{runtime.folder}/live/{self.name}.db"
        return SqliteStore(runtime, path, baseline)


@hookimpl
def orch_kinds() -> list[type[Sqlite]]:
    return [Sqlite]
