"""Seeded rewrites of a golden input that leave its meaning alone."""

import ast
import builtins
import re
import symtable
from pathlib import PurePosixPath

NOISE = b"#~ gr\xc3\xb6\xc3\x9fe \xe2\x89\xa4 \xe6\xa8\xa1\xe5\x9e\x8b \t "
BOM = b"\xef\xbb\xbf"


def is_plain(path, data):
    """Whether a file can be varied: UTF-8 Python with LF, in which no comment has a meaning."""
    special = re.search(rb"ampfix:|coding[:=]|\r|\A\xef\xbb\xbf", data)
    return path.endswith(".py") and not special


def vary(files, change):
    """`files`, with `change(path, data)` in place of each one that can be varied."""
    return {p: change(p, data) if is_plain(p, data) else data for p, data in files.items()}


def reformat(data, random):
    """Other quotes, indentation, blank lines and line breaks, and no comments."""
    tree = ast.parse(data)
    lines = ast.unparse(tree).split("\n")
    unit = random.choice(["  ", "\t", "    ", "        "])
    plain = ast.parse("\n".join(lines))
    for node in ast.walk(plain):
        if not isinstance(node, ast.stmt):
            continue
        text = lines[node.lineno - 1].lstrip(" ")
        lines[node.lineno - 1] = unit * (node.col_offset // 4) + text
    # Decorators and clauses such as `else:` start lines too, but are not statements.
    for number, line in enumerate(ast.unparse(tree).split("\n")):
        clause = re.match(r"( +)(@|else:$|except\b.*:$|finally:$|case .*:$)", line)
        if clause and not _in_string(plain, number + 1):
            lines[number] = unit * (len(clause[1]) // 4) + line.lstrip(" ")
    text = "\n".join(lines) + "\n"
    return _break_calls(text.encode(), random)


def _in_string(tree, line):
    strings = (node for node in ast.walk(tree) if isinstance(node, ast.Constant | ast.JoinedStr))
    return any(node.lineno < line <= node.end_lineno for node in strings)


def _break_calls(data, random):
    """Start some arguments on a line of their own, and give some calls a trailing comma."""
    tree = ast.parse(data)
    strings = (node for node in ast.walk(tree) if isinstance(node, ast.JoinedStr))
    quoted = {inner for node in strings for inner in ast.walk(node)}
    insertions = []
    for node in ast.walk(tree):
        if not isinstance(node, ast.Call) or node in quoted or random.random() < 0.6:
            continue
        arguments = [*node.args, *node.keywords]
        if arguments and not any(isinstance(arg, ast.GeneratorExp) for arg in arguments):
            insertions += [(arg.lineno, arg.col_offset, b"\n" + b" " * 12) for arg in arguments]
            insertions.append((node.end_lineno, node.end_col_offset - 1, b",\n"))
    lines = data.split(b"\n")
    for line, column, text in sorted(insertions, reverse=True):
        lines[line - 1] = lines[line - 1][:column] + text + lines[line - 1][column:]
    return b"\n".join(lines)


def new_names(path, files, random):
    """A meaningless name for each variable and import of `path` that no other file can see."""
    tree = ast.parse(files[path])
    stem = PurePosixPath(path).stem
    imported = re.compile(rb"\b(?:import|from)\b.*\b%s\b" % re.escape(stem.encode()))
    is_shared = stem == "__init__" or any(imported.search(files[p]) for p in files if p != path)

    names, kept = set(), set(dir(builtins))
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
            case ast.alias(name=name, asname=None) if "." in name or name == "*":
                kept.add(name.partition(".")[0])
            case ast.alias(name=name, asname=alias):
                names.add(alias or name)
            case ast.ImportFrom(module="__future__", names=features):
                kept.update(feature.name for feature in features)
            case ast.Global(names=declared) | ast.Nonlocal(names=declared):
                kept.update(declared)
            case _ if isinstance(getattr(node, "name", None), str):
                kept.add(node.name)

    module = symtable.symtable(files[path].decode(), path, "exec")
    own = {s.get_name() for s in module.get_symbols() if s.is_assigned() or s.is_imported()}
    scopes = [module]
    for scope in scopes:
        scopes += scope.get_children()
        for symbol in scope.get_symbols():
            is_attribute = isinstance(scope, symtable.Class) and symbol.is_local()
            is_foreign = symbol.is_global() and (is_shared or symbol.get_name() not in own)
            if symbol.is_parameter() or is_attribute or is_foreign:
                kept.add(symbol.get_name())
    chosen = sorted(name for name in names - kept if not name.startswith("__"))
    numbers = random.sample(range(1000, 10000), len(chosen))
    return {name: f"v{number}" for name, number in zip(chosen, numbers, strict=True)}


def rename(data, names):
    tree = ast.parse(data)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.alias) and (new := names.get(node.asname or node.name)):
            node.asname = None if new == node.name else new
    return (ast.unparse(tree) + "\n").encode()


def add_noise(data, random):
    """Non-ASCII comments with trailing blanks above some statements; perhaps CRLF or a BOM."""
    lines = data.split(b"\n")
    starts = {
        min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        for node in ast.walk(ast.parse(data))
        if isinstance(node, ast.stmt) and not lines[node.lineno - 1][: node.col_offset].strip()
    }
    for start in sorted(starts - {1}, reverse=True):
        if random.random() < 0.5:
            line = lines[start - 1]
            lines.insert(start - 1, line[: len(line) - len(line.lstrip())] + NOISE)
    return random.choice([b"", BOM]) + random.choice([b"\n", b"\r\n"]).join(lines)


def remove_noise(data):
    lines = data.removeprefix(BOM).replace(b"\r\n", b"\n").split(b"\n")
    return b"\n".join(line for line in lines if line.lstrip() != NOISE)
