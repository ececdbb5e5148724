"""What a project's tools ask of one file, in ruff's terms."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from ampfix.engine.layout.tools import Table, Tool, Tools, is_true, table_at

BLACK_WIDTH = 88
_LIMITS = {
    "flake8": ("max-line-length", 79),
    "autopep8": ("max-line-length", 79),
    "pylint": ("max-line-length", 100),
    "yapf": ("column-limit", 79),
}
_YAPF_STYLES = {"google": 80, "yapf": 80, "facebook": 80}
_FORMAT_KEYS = ("quote-style", "indent-style", "skip-magic-trailing-comma", "preview")
_SORT_SWITCHES = (
    *("force-single-line", "force-sort-within-sections", "combine-as-imports", "order-by-type"),
    *("case-sensitive", "from-first", "length-sort", "length-sort-straight", "no-sections"),
    "split-on-trailing-comma",
)
_SORT_NUMBERS = ("lines-after-imports", "lines-between-types")
_SORT_LISTS = (
    *("known-first-party", "known-third-party", "known-local-folder", "force-to-top"),
    *("extra-standard-library", "single-line-exclusions", "forced-separate"),
)
_ISORT_PROFILES: dict[str, Table] = {
    "black": {"line-length": BLACK_WIDTH},
    "google": {
        **{"force-single-line": True, "force-sort-within-sections": True, "order-by-type": False},
        **{"single-line-exclusions": ["typing", "collections.abc"], "line-length": 1000},
    },
}


@dataclass(frozen=True, slots=True)
class Style:
    width: int | None
    """The line length of the project's formatter, if it names one."""
    limit: int | None
    """The longest line that all of its tools accept, if they say."""
    formatting: Table
    sorting: Callable[[], Table]
    """Gives the options of the import sorter, which take a look at every module."""
    sorts_imports: bool
    uses_black: bool
    """Also where no formatter is named: what black writes, ruff accepts."""


def _number(value: object) -> int | None:
    return int(str(value)) if re.fullmatch(r"[1-9]\d{0,3}", str(value)) else None


def _items(value: object) -> list[str]:
    items = value if isinstance(value, list) else re.split(r"[,\s]+", str(value or ""))
    return [str(item) for item in items if item]


def _lint(ruff: Table, key: str) -> Table:
    """ruff still reads the linter's settings from the top level."""
    return table_at(ruff, key) | table_at(ruff, "lint", key)


def style_of(path: str, tools: Tools, stems: Collection[str]) -> Style:
    """`stems` are the repository's modules and packages."""
    found = tools.at(posixpath.dirname(path))
    tables = {name: tool.table for name, tool in found.items()}
    ruff, black = tables.get("ruff"), tables.get("black")
    # Beside black, ruff is the linter.
    formatter = black if black is not None and not table_at(ruff, "format") else ruff
    width = None if formatter is None else _number(formatter.get("line-length")) or BLACK_WIDTH
    limits = [*_limits(tables), _number(tools.editorconfig(path).get("max-line-length"))]
    limit = min(filter(None, limits), default=width)
    formatting = _formatting(tables, formatter)
    sorter = found.get("isort") or found.get("ruff") or Tool("", {})

    def sorting() -> Table:
        stated = _sorting(sorter, sorter is found.get("isort"), stems)
        return {"line-length": width or limit or BLACK_WIDTH} | stated

    sorts_imports = "isort" in found or _selects_isort(ruff or {})
    return Style(width, limit, formatting, sorting, sorts_imports, formatter is black)


def _limits(tables: dict[str, Table]) -> Iterator[int | None]:
    if (ruff := tables.get("ruff")) is not None:
        stated = _lint(ruff, "pycodestyle").get("max-line-length") or ruff.get("line-length")
        yield _number(stated) or (None if "black" in tables else BLACK_WIDTH)
    for name, (key, default) in _LIMITS.items():
        if (table := tables.get(name)) is not None:
            ignored = _items(table.get("ignore")) + _items(table.get("extend-ignore"))
            is_checked = not any("E501".startswith(code) for code in ignored)
            default = _YAPF_STYLES.get(str(table.get("based-on-style")).lower(), default)
            yield _number(table.get(key)) or (default if is_checked else None)


def _formatting(tables: dict[str, Table], formatter: Table | None) -> Table:
    table = formatter or {}
    options: Table = {"target-version": _oldest_python(tables, table)}
    if formatter is None or is_true(table.get("skip-string-normalization")):
        options["format.quote-style"] = "preserve"
    if is_true(table.get("skip-magic-trailing-comma")):
        options["format.skip-magic-trailing-comma"] = True
    if formatter is tables.get("ruff"):
        own = {"preview": table.get("preview", False)} | table_at(table, "format")
        options |= {f"format.{key}": own[key] for key in _FORMAT_KEYS if key in own}
        options |= {"indent-width": step} if (step := _number(table.get("indent-width"))) else {}
    return options


def _oldest_python(tables: dict[str, Table], formatter: Table) -> str:
    """From 3.9 on, a formatter puts a long `with` in parentheses, which 3.8 cannot parse."""
    required = (
        tables.get("project", {}).get("requires-python"),
        table_at(tables.get("poetry"), "dependencies").get("python"),
        tables.get("options", {}).get("python-requires"),
    )
    minors = re.findall(r"py3(\d+)", str(formatter.get("target-version")))
    minors = minors or re.findall(r"(?:[>~=]=|[>^~]|')\s*3\.(\d+)", str(required))
    default = 10 if formatter is tables.get("ruff") else 7
    return f"py3{min(max(min(map(int, minors), default=default), 7), 13)}"


def _selects_isort(ruff: Table) -> bool:
    tables = (ruff, table_at(ruff, "lint"))
    codes = (c for t in tables for key in ("select", "extend-select") for c in _items(t.get(key)))
    return any(re.fullmatch(r"I\d*|ALL", code) for code in codes)


def _sorting(tool: Tool, is_isort: bool, stems: Collection[str]) -> Table:
    if is_isort:
        table = _ISORT_PROFILES.get(str(tool.table.get("profile")), {}) | tool.table
        own: Table = {key: is_true(table[key]) for key in _SORT_SWITCHES if key in table}
        own |= {key: number for key in _SORT_NUMBERS if (number := _number(table.get(key)))}
        own |= {key: _items(table[key]) for key in _SORT_LISTS if key in table}
        roots, width = table.get("src-paths"), _number(table.get("line-length")) or 79
    else:
        own = {k: v for k, v in _lint(tool.table, "isort").items() if re.fullmatch(r"[a-z-]+", k)}
        roots, width = tool.table.get("src"), _number(tool.table.get("line-length")) or BLACK_WIDTH
    # The sorters look on the disk for the project's own modules, which a commit is not on.
    folders = {posixpath.normpath(f"./{tool.folder}/{root}") for root in _items(roots or ". src")}
    places = (stem.rpartition("/") for stem in stems)
    names = {name for folder, _, name in places if (folder or ".") in folders}
    placed = {*_items(own.get("known-third-party")), *_items(own.get("known-local-folder"))}
    first_party = {*_items(own.get("known-first-party")), *filter(str.isidentifier, names - placed)}
    own["known-first-party"] = sorted(first_party)
    options: Table = {f"lint.isort.{key}": value for key, value in own.items()}
    return options | {"src": []} | ({"line-length": min(width, 320)} if tool.table else {})
