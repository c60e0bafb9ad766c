"""Find the files that Compose will read in the copy of the repo, and make them fit for it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.formats.text import decode_exactly
from orchestrator.plugin import InputError, WorldUsageError, parse_data

_DEFAULT_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_MOST_BYTES = 10 << 20


def find_files(root: Path, file: str | None) -> list[Path]:
    """Return the Compose file that the user names, or else the default one, followed by its override file if any."""
    main = _main_file(root, file)
    for suffix in (main.suffix, ".yml", ".yaml"):
        override = main.with_suffix(f".override{suffix}")
        if override.is_file():
            return [main, override]
    return [main]


def _main_file(root: Path, file: str | None) -> Path:
    names = [file] if file else _DEFAULT_NAMES
    for name in names:
        path = (root / name).resolve()
        if path.is_relative_to(root) and path.is_file():
            return path
    problem = f"there is no {file or 'compose.yaml or docker-compose.yml'} in the agent's copy of the repo"
    others = sorted(str(path.relative_to(root)) for path in root.rglob("*") if _is_named_like_a_compose_file(path))
    if others:
        problem += ", which has " + ", ".join(others[:5])
    raise WorldUsageError(
        f"{problem}. Give its path from the repo's root, and keep it out of runtime.exclude:  "
        "compose: {service: NAME, file: PATH}"
    )


def _is_named_like_a_compose_file(path: Path) -> bool:
    is_yaml = any(suffix.lower() in (".yml", ".yaml") for suffix in path.suffixes)
    return is_yaml and "compose" in path.name.lower()


def _paths(entries: Any, key: str) -> Iterator[str]:
    """Yield the paths in a value that may be a path, a mapping that has one under `key`, or a list of either."""
    if isinstance(entries, str):
        yield entries
    elif isinstance(entries, dict):
        yield from _paths(entries.get(key), key)
    elif isinstance(entries, list):
        for entry in entries:
            yield from _paths(entry, key)


class Sources:
    """The files in a copy of the repo that Compose will read. Each is checked once, and rewritten as plain UTF-8."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._seen: set[Path] = set()

    def prepare(self, path: Path, folder: Path) -> None:
        """Check a Compose file and those that it names, whose paths start in `folder`."""
        text = self._rewrite_as_utf8(path)
        if text is None:
            return
        shown = str(path.resolve().relative_to(self._root))
        with suppress(ValueError, AttributeError):  # Compose will say what is wrong with the file.
            document = parse_data(shown, text)
            others = list(_paths(document.get("include"), "path"))
            for name, service in (document.get("services") or {}).items():
                if isinstance(service.get("extends"), dict):
                    others += _paths(service["extends"], "file")
                for env_file in _paths(service.get("env_file"), "path"):
                    if not (folder / env_file).resolve().is_relative_to(self._root.parent):
                        raise WorldUsageError(
                            f"{shown}: the service {name} reads the env_file {env_file}, which is outside the repo. "
                            "Give its variables in runtime.env."
                        )
                    self._rewrite_as_utf8(folder / env_file)
            for other in others:
                self.prepare(folder / other, (folder / other).parent)

    def _rewrite_as_utf8(self, path: Path) -> str | None:
        """Return a file's text, or None if it was seen before or is not in the copy. Compose reads only UTF-8."""
        path = path.resolve()
        if path in self._seen or not (path.is_relative_to(self._root) and path.is_file()):
            return None
        self._seen.add(path)
        shown = path.relative_to(self._root)
        if path.stat().st_size > _MOST_BYTES:
            raise WorldUsageError(f"{shown}: larger than the limit of {_MOST_BYTES >> 20} MB for a file of Compose's.")
        content = path.read_bytes()
        try:
            text = decode_exactly(shown, content)
        except InputError as error:
            raise WorldUsageError(str(error)) from None
        if text.encode() != content:
            path.chmod(path.stat().st_mode | 0o200)
            path.write_bytes(text.encode())
        return text
