"""Finds the files that Compose will read in the copy of the repo, and makes them fit for it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.plugin import WorldUsageError, encoding_of, parse_data

_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_MOST_BYTES = 10 << 20


def find_files(root: Path, file: str | None) -> list[Path]:
    candidates = [(root / name).resolve() for name in ([file] if file else _NAMES)]
    main = next((path for path in candidates if path.is_relative_to(root) and path.is_file()), None)
    if not main:
        near = sorted(str(path.relative_to(root)) for path in root.rglob("*") if _looks_like_one(path))
        raise WorldUsageError(
            f"there is no {file or 'compose.yaml or docker-compose.yml'} in the agent's copy of the repo"
            f"{', which has ' + ', '.join(near[:5]) if near else ''}. Give its path from the repo's root, and keep it "
            "out of runtime.exclude:  compose: {service: NAME, file: PATH}"
        )
    overrides = [main.with_suffix(f".override{suffix}") for suffix in (main.suffix, ".yml", ".yaml")]
    return [main, *[path for path in overrides if path.is_file()][:1]]


def _looks_like_one(path: Path) -> bool:
    return "compose" in path.name.lower() and bool({".yml", ".yaml"} & {one.lower() for one in path.suffixes})


def _paths(entries: Any, key: str) -> Iterator[str]:
    """Compose takes a path, a mapping that has one under `key`, or a list of either."""
    for entry in entries if isinstance(entries, list) else [entries]:
        if isinstance(entry, dict):
            yield from _paths(entry.get(key), key)
        elif isinstance(entry, str):
            yield entry


class Sources:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._seen: set[Path] = set()

    def prepare(self, path: Path, folder: Path) -> None:
        """Check a Compose file and those that it names, whose paths start in `folder`."""
        if (content := self._as_utf8(path)) is None:
            return
        shown = str(path.resolve().relative_to(self._root))
        with suppress(ValueError, AttributeError):  # Compose says what is wrong with the file
            document = parse_data(shown, content)
            others = list(_paths(document.get("include"), "path"))
            for name, service in (document.get("services") or {}).items():
                others += _paths(service["extends"], "file") if isinstance(service.get("extends"), dict) else ()
                for file in _paths(service.get("env_file"), "path"):
                    if not (folder / file).resolve().is_relative_to(self._root.parent):
                        raise WorldUsageError(
                            f"{shown}: the service {name} reads the env_file {file}, which is outside the repo. "
                            "Give its variables in runtime.env."
                        )
                    self._as_utf8(folder / file)
            for other in others:
                self.prepare(folder / other, (folder / other).parent)

    def _as_utf8(self, path: Path) -> bytes | None:
        """Compose reads no other encoding. Gives None for a file that was seen before, or is not the copy's."""
        path = path.resolve()
        if path in self._seen or not (path.is_relative_to(self._root) and path.is_file()):
            return None
        self._seen.add(path)
        shown = path.relative_to(self._root)
        if path.stat().st_size > _MOST_BYTES:
            raise WorldUsageError(f"{shown}: larger than the limit of {_MOST_BYTES >> 20} MB for a file of Compose's.")
        content = path.read_bytes()
        if not (encoding := encoding_of(content)):
            raise WorldUsageError(f"{shown}: not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")
        if encoding != "utf-8":
            content = content.decode(encoding).encode(errors="replace")
            path.chmod(path.stat().st_mode | 0o200)
            path.write_bytes(content)
        return content
