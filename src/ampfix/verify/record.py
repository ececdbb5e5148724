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
    """A checkout with other line ends holds the same code."""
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
    """What a record says of those files that are still as they were, and warnings for the rest."""
    conversions: dict[tuple[str, int, int], frozenset[str]] = defaultdict(frozenset)
    fields: dict[tuple[str, int, FieldKey], frozenset[str]] = defaultdict(frozenset)
    warnings = []
    try:
        for name, entry in _read(file)["files"].items():
            paths = _namesakes(name, workspace)
            same = [p for p in paths if _digest(workspace.sources[p].data) == entry["sha256"]]
            if len(same) != 1:
                state = "has changed since it was recorded" if paths and not same else "is not here"
                warnings.append(f"{name} {state}; what {file} says of it is ignored")
                continue
            for site in _all(entry["conversions"], dict):
                line, column = _all([site["line"], site["column"]], int)
                conversions[same[0], line, column] |= set(_all(site["dtypes"], str))
            for field in _all(entry["fields"], dict):
                [line], key = _all([field["line"]], int), tuple(_all(field["key"], int, str))
                fields[same[0], line, key] |= set(_all(field["dtypes"], str))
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


def _all(values: Any, *kinds: type) -> list[Any]:
    if not isinstance(values, list) or any(type(value) not in kinds for value in values):
        raise TypeError
    return values


def _namesakes(name: str, workspace: Workspace) -> list[str]:
    """Outside git the root depends on the command, so one path may be the end of the other."""
    if name in workspace.sources:
        return [name]
    return [p for p in workspace.sources if p.endswith(f"/{name}") or name.endswith(f"/{p}")]
