"""Which file an import means, and which files import which."""

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import product

from ampfix.analysis.graphs import reachable
from ampfix.sources.lexing import end_of_statement

_KNOWN = frozenset(
    {"keras", "tf_keras", "tensorflow", "torch", "torchvision", "numpy", "pandas", "sklearn"}
    | {"scipy", "cv2", "PIL", "tqdm", "matplotlib", "jax"}
)
"""Packages that a file of the same name in the repository is taken not to shadow."""

_NOT_CODE = re.compile(
    rb"""(?sx) \#[^\n]* | \\\n
    | "(?: ""(?:[^"\\]++|\\.|"(?!""))*+(?:"{3}|\Z) | (?:[^"\\\n]++|\\.)*+" )
    | '(?: ''(?:[^'\\]++|\\.|'(?!''))*+(?:'{3}|\Z) | (?:[^'\\\n]++|\\.)*+' )"""
)
"""Comments, strings and line continuations."""
_IMPORT = re.compile(
    rb"[\n;:][ \t]*(?:from\b[ \t]*(\.*)[ \t]*([\w.]*)[ \t]+)?import\b[ \t]*(\([^)]*|[^;\n]*)"
)
_NO_STATEMENT = re.compile(rb"""[ \t]*(?:>>>|#)[^"']*""")
_BY_NAME = re.compile(rb"""(?:import_module|__import__)\(\s*f?["'](\.*)([\w.]+)""")
_IMPORTED = re.compile(r"\bas\s+\w+|([\w.*]+)")


def stem_of(path: str) -> str:
    """`a/b` for both `a/b.py` and `a/b/__init__.py`."""
    stem = path.rpartition(".")[0]
    return posixpath.dirname(stem) if posixpath.basename(stem) == "__init__" else stem


def upwards(folder: str) -> Iterator[str]:
    """A folder and those above it, up to the root, which is `""`."""
    while folder:
        yield folder
        folder = posixpath.dirname(folder)
    yield ""


def _through_last_import(code: bytes) -> bytes:
    """Most of a file lies below its imports, where only comments and examples have the word."""
    at = len(code)
    while (at := code.rfind(b"import", 0, at)) >= 0:
        start = code.rfind(b"\n", 0, at) + 1
        if not _NO_STATEMENT.fullmatch(code, start, at):
            return code[: end_of_statement(code, at)]
        at = start
    return b""


class Imports:
    """Modules are known by their stem: the path of a module or package, less its ending."""

    def __init__(self, paths: Iterable[str], root_name: str, code: Callable[[str], bytes]) -> None:
        self._paths = list(paths)
        self._root_name = root_name
        self._code = code
        self.files = {stem_of(path): path for path in self._paths if path.endswith(".py")}
        self.stems = {above for stem in self.files for above in upwards(stem)}
        self._found: dict[tuple[str, str], list[str]] = {}
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for stem in sorted(self.stems):
            self._by_name[posixpath.basename(stem)].append(stem)

    def find(self, importer: str, dotted: str, level: int = 0) -> str | None:
        """The stem that an import in the file `importer` means; None for a library, or in doubt."""
        found = self.candidates(importer, dotted, level)
        return found[0] if len(found) == 1 else None

    def candidates(self, importer: str, dotted: str, level: int = 0) -> list[str]:
        """The stems that an import may mean: several, if that depends on `sys.path`."""
        folder = posixpath.dirname(importer)
        if level:
            for _ in range(level - 1):
                folder = posixpath.dirname(folder)
            stem = posixpath.join(folder, dotted.replace(".", "/")).rstrip("/")
            return [stem] if stem in self.stems else []
        if (importer, dotted) not in self._found:
            self._found[importer, dotted] = self._search(importer, dotted)
        return self._found[importer, dotted]

    @cached_property
    def _path_extenders(self) -> set[str]:
        return {path for path in self._paths if b"sys.path" in self._code(path)}

    def _is_package(self, folder: str) -> bool:
        return self.files.get(folder, "").endswith("__init__.py")

    def _search(self, importer: str, dotted: str) -> list[str]:
        top, _, rest = dotted.partition(".")
        if top in _KNOWN:
            return []
        folder, tail = posixpath.dirname(importer), dotted.replace(".", "/")
        if top in sys.stdlib_module_names:
            stem = posixpath.join(folder, tail)
            return [stem] if stem in self.files and not self._is_package(folder) else []
        # Folders that can be on sys.path come first; a script may yet live inside a package.
        roots = sorted(upwards(folder), key=self._is_package)
        tried = [posixpath.join(root, inner, tail) for root in roots for inner in ("", "src")]
        if top == self._root_name:
            tried.append(rest.replace(".", "/"))
        # What is left was put on sys.path by hand. With no sign of that, it has to be unique.
        extends_path = importer in self._path_extenders
        elsewhere = [
            stem
            for stem in self._by_name.get(posixpath.basename(tail), ())
            if stem.endswith(f"/{tail}")
            and stem in self.files
            and (extends_path or not self._is_package(stem[: -len(tail) - 1]))
        ]
        modules = [stem for stem in tried if stem in self.files]
        folders = [stem for stem in tried if stem in self.stems]
        if extends_path:
            return modules[:1] or elsewhere or folders[:1]
        return modules[:1] or folders[:1] or (elsewhere if len(elsewhere) == 1 else [])

    @cached_property
    def imported(self) -> dict[str, set[str]]:
        """The files that each file loads. Read off the text, so that no file need be parsed."""
        loaded = {}
        for path, statements in self._statements.items():
            stems = {*(stem for stem, _ in statements), *self._loaded_by_name(path)}
            own = [posixpath.dirname(path)] if self._is_package(posixpath.dirname(path)) else []
            packages = (above for stem in (*stems, *own) for above in upwards(stem))
            stems.update(filter(self._is_package, set(packages)))
            loaded[path] = {self.files[stem] for stem in stems if stem in self.files} - {path}
        return loaded

    @cached_property
    def importers(self) -> dict[str, set[str]]:
        reverse: dict[str, set[str]] = defaultdict(set)
        for path, targets in self.imported.items():
            for target in targets:
                reverse[target].add(path)
        return reverse

    def together(self, path: str) -> set[str]:
        """The files of every program that runs `path`: its importers, and all that they load."""
        return closure(closure([path], self.importers), self.imported)

    def components(self) -> Iterator[list[str]]:
        """The groups of files that chains of imports join, in either direction."""
        joined = {
            path: self.imported[path] | self.importers.get(path, set()) for path in self._paths
        }
        seen: set[str] = set()
        for path in self._paths:
            if path not in seen:
                seen |= (component := closure([path], joined))
                yield sorted(component)

    @cached_property
    def _statements(self) -> dict[str, list[tuple[str, str]]]:
        """For each file, the stem and the name in each of its imports; no name for a module."""
        return {path: list(dict.fromkeys(self._scan(path))) for path in self._paths}

    @cached_property
    def name_importers(self) -> dict[tuple[str, str], set[str]]:
        """By stem and name, the files that import it. The name is `*`, or `""` for the module."""
        found: dict[tuple[str, str], set[str]] = defaultdict(set)
        for path, statements in self._statements.items():
            for taken in statements:
                found[taken].add(path)
        return dict(found)

    @cached_property
    def star_importers(self) -> set[str]:
        return set().union(
            *(paths for (_, name), paths in self.name_importers.items() if name == "*")
        )

    def holders(self, stem: str) -> set[str]:
        """The files that import a module itself, or a package through which it can be named."""
        return set().union(*(self.name_importers.get((above, ""), ()) for above in upwards(stem)))

    def _loaded_by_name(self, path: str) -> Iterator[str]:
        """The modules that a call such as `import_module(f"models.{name}")` may load."""
        code = self._code(path)
        may_load = b"import_module(" in code or b"__import__(" in code
        for dots, start in _BY_NAME.findall(code) if may_load else ():
            package, _, prefix = start.decode().rpartition(".")
            base = self.find(path, package or prefix, len(dots))
            if base is not None and package:
                yield from (stem for stem in self.files if stem.startswith(f"{base}/{prefix}"))
            elif base is not None:
                yield base

    def _scan(self, path: str) -> Iterator[tuple[str, str]]:
        code = _NOT_CODE.sub(b" ", _through_last_import(self._code(path)))
        for dots, source, listed in _IMPORT.findall(b"\n" + code):
            names = filter(None, _IMPORTED.findall(listed.decode(errors="replace")))
            if not (dots or source):
                for name in names:
                    for stem in self.candidates(path, name):
                        yield stem, ""
                        yield stem.rsplit("/", name.count("."))[0], ""
            else:
                for base, name in product(self.candidates(path, source.decode(), len(dots)), names):
                    yield base, name
                    if (inner := f"{base}/{name}".lstrip("/")) in self.stems:
                        yield inner, ""


def closure(start: Iterable[str], edges: dict[str, set[str]]) -> set[str]:
    return set(reachable(start, lambda path: edges.get(path, ())))
