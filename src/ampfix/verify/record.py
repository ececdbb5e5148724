"""The file that `verify --record` writes and `--observed` reads: dtypes seen at run time."""

import hashlib
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from ampfix.errors import AmpfixError
from ampfix.settings import FieldKey, Observations
from ampfix.sources.workspace import Workspace

FORMAT = "ampfix-record"
VERSION = 1


def _digest(data: bytes) -> str:
    """A hash that ignores line ends, which differ between checkouts."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()


def dumps(observed: Observations, workspace: Workspace) -> str:
    files: dict[str, dict[str, Any]] = {}

    def entry(path: str) -> dict[str, Any]:
        if path not in files:
            digest = _digest(workspace.sources[path].data)
            files[path] = {"sha256": digest, "conversions": [], "fields": []}
        return files[path]

    for (path, line, column), dtypes in sorted(observed.conversions.items()):
        site = {"line": line, "column": column, "dtypes": sorted(dtypes)}
        entry(path)["conversions"].append(site)
    for path, line, key in sorted(observed.fields, key=lambda at: (*at[:2], repr(at[2]))):
        field = {"line": line, "key": key, "dtypes": sorted(observed.fields[path, line, key])}
        entry(path)["fields"].append(field)
    record = {"format": FORMAT, "version": VERSION, "files": dict(sorted(files.items()))}
    return json.dumps(record, indent=2) + "\n"


def load(file: Path, workspace: Workspace) -> tuple[Observations, list[str]]:
    """A record's observations for the files that are unchanged, and a warning for each other."""
    conversions: dict[tuple[str, int, int], frozenset[str]] = defaultdict(frozenset)
    fields: dict[tuple[str, int, FieldKey], frozenset[str]] = defaultdict(frozenset)
    warnings = []
    try:
        for name, entry in _read(file)["files"].items():
            paths = _candidate_paths(name, workspace)
            same = [p for p in paths if _digest(workspace.sources[p].data) == entry["sha256"]]
            if len(same) != 1:
                state = "has changed since it was recorded" if paths and not same else "is not here"
                warnings.append(f"{name} {state}; what {file} says of it is ignored")
                continue
            for site in _list_of(entry["conversions"], dict):
                line, column = _list_of([site["line"], site["column"]], int)
                conversions[same[0], line, column] |= set(_list_of(site["dtypes"], str))
            for field in _list_of(entry["fields"], dict):
                [line] = _list_of([field["line"]], int)
                key = tuple(_list_of(field["key"], int, str))
                fields[same[0], line, key] |= set(_list_of(field["dtypes"], str))
    except (AttributeError, KeyError, TypeError):
        raise AmpfixError(f"{file} is damaged; make it again with `verify --record`") from None
    return Observations(dict(conversions), dict(fields)), warnings


def _read(file: Path) -> dict[str, Any]:
    try:
        record = json.loads(file.read_bytes())
    except OSError as error:
        raise AmpfixError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise AmpfixError(f"{file} is not a record from `ampfix verify --record`")
    if record["version"] != VERSION:
        raise AmpfixError(
            f"{file} is a record of version {record['version']!r}; this ampfix reads {VERSION}"
        )
    return record


def _list_of(values: Any, *kinds: type) -> list[Any]:
    """Return `values`, or raise `TypeError` unless it is a list of these types."""
    if not isinstance(values, list) or any(type(value) not in kinds for value in values):
        raise TypeError
    return values


def _candidate_paths(name: str, workspace: Workspace) -> list[str]:
    """The paths that may be `name`. Outside git, the root depends on the command."""
    if name in workspace.sources:
        return [name]
    return [p for p in workspace.sources if p.endswith(f"/{name}") or name.endswith(f"/{p}")]
