"""A class or function from a notebook's cell or the running script, written out as a module that nodes import."""

import ast
import hashlib
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from airloom_core.errors import BadInput
from airloom_core.formats.folder import replacing

PACKAGE = "airloom_cells"
_MOST_VALUES = 100_000
_WAY_FORWARD = "put it in a file (in a notebook, start its cell with %%writefile mine.py) and give mine:name"

_Definition = ast.FunctionDef | ast.ClassDef


def importable_name(key: str, target: Any, code_dir: Path) -> str:
    """The `module:name` of a class or function. One that has no module gets one, in `code_dir`."""
    if isinstance(target, str):
        name = target.removeprefix("__main__:")
        if not hasattr(sys.modules["__main__"], name):
            raise BadInput(f"{key}: this notebook or script defines no {name}")
        target = getattr(sys.modules["__main__"], name)
    name = getattr(target, "__qualname__", "")
    if not name.isidentifier():
        raise BadInput(
            f"{key}: give a class or a named function that is defined at the top level, not {target!r:.80}; "
            f"its arguments go in {key.partition('.')[0]}.settings"
        )
    if target.__module__ != "__main__":
        return f"{target.__module__}:{name}"
    try:
        text = _Module(target).text().encode()
    except _NotCarried as error:
        raise BadInput(f"{key}: {name} cannot be passed to the nodes, as {error}") from None
    path = code_dir / PACKAGE / f"cell_{hashlib.sha256(text).hexdigest()[:12]}.py"
    try:
        path.parent.mkdir(exist_ok=True)
        if not path.exists() or path.read_bytes() != text:
            with replacing(path) as file:
                file.write(text)
    except OSError as error:
        raise BadInput(f"{key}: cannot write {name} to {path}: {error.strerror}; set code_dir") from None
    return f"{PACKAGE}.{path.stem}:{name}"


class _NotCarried(Exception):
    pass


class _Module:
    """The source of a definition, after that of everything it uses."""

    def __init__(self, target: Any) -> None:
        self._globals = vars(sys.modules["__main__"])
        self._imports: set[str] = set()
        self._statements: list[str] = []
        self._defined: dict[str, Any] = {}
        self._bind(target.__name__, target)

    def text(self) -> str:
        head = "\n".join(["from __future__ import annotations", "", *sorted(self._imports)])
        text = "\n\n\n".join([head, *self._statements]) + "\n"
        rebuilt = {"__name__": __name__}
        try:
            exec(compile(text, "<cells>", "exec"), rebuilt)
        except Exception as error:
            raise _NotCarried(f"its source fails on its own ({error!r}); {_WAY_FORWARD}") from None
        for name, value in self._defined.items():
            if _is_from_main(value) and _traits(value) != _traits(rebuilt[name]):
                raise _NotCarried(f"{name} is no longer what its source says; run its cell again")
        return text

    def _bind(self, name: str, value: Any) -> None:
        if name in self._defined:
            return
        self._defined[name] = value
        home, own_name = getattr(value, "__module__", None), getattr(value, "__name__", "")
        if isinstance(value, ModuleType):
            self._imports.add(f"import {own_name}" + f" as {name}" * (name != own_name))
        elif _is_from_main(value) and name == own_name:
            self._define(_definition(value))
        elif _is_from_main(value) and self._globals.get(own_name) is value:
            self._bind(own_name, value)
            self._statements.append(f"{name} = {own_name}")
        elif home and home != "__main__" and getattr(sys.modules.get(home), own_name, None) is value:
            self._imports.add(f"from {home} import {own_name}" + f" as {name}" * (name != own_name))
        elif literal := _literal(value, self._imports):
            self._statements.append(f"{name} = {literal}")
        else:
            raise _NotCarried(
                f"it uses the global {name}, a {type(value).__name__}; make that in its constructor, or {_WAY_FORWARD}"
            )

    def _define(self, node: _Definition) -> None:
        source = ast.unparse(node)
        for name in sorted(set(_global_names(symtable.symtable(source, "<cell>", "exec")))):
            if name in self._globals and not name.startswith("__"):
                self._bind(name, self._globals[name])
        for part in ast.walk(node):  # `import a.b` binds only a
            if isinstance(part, ast.Attribute):
                first, _, rest = ast.unparse(part).partition(".")
                module = self._defined.get(first)
                if isinstance(module, ModuleType) and f"{module.__name__}.{rest}" in sys.modules:
                    self._imports.add(f"import {module.__name__}.{rest}")
        self._statements.append(source)


def _is_from_main(value: Any) -> bool:
    return (
        callable(value)
        and getattr(value, "__module__", None) == "__main__"
        and getattr(value, "__qualname__", "").isidentifier()
    )


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global())
    for child in table.get_children():
        yield from _global_names(child)


def _literal(value: Any, imports: set[str]) -> str | None:
    """An expression for plain data."""
    if isinstance(value, np.ndarray | np.generic):
        items = _literal(value.tolist(), imports) if value.size <= _MOST_VALUES else None
        imports.add("import numpy")
        return items and f"numpy.array({items}, {value.dtype.str!r})[()]"
    if isinstance(value, PurePath):
        imports.add("import pathlib")
        return f"pathlib.Path({str(value)!r})"
    if type(value) is float and not np.isfinite(value):
        return f"float('{value}')"
    if value is None or type(value) in (bool, int, float, complex, str, bytes, range):
        return repr(value)
    if type(value) in (list, tuple, set, frozenset, dict) and len(value) <= _MOST_VALUES:
        parts = [_literal(item, imports) or "" for item in (value.items() if type(value) is dict else value)]
        if all(parts):
            listed = f"[{', '.join(sorted(parts) if isinstance(value, set | frozenset) else parts)}]"
            return listed if type(value) is list else f"{type(value).__name__}({listed})"
    return None


def _functions(target: Any) -> dict[str, FunctionType]:
    """The target, or those of its methods that were written in a cell or script."""
    members = vars(target) if inspect.isclass(target) else {"": target}
    inner = {name: inspect.unwrap(item) for name, item in members.items() if callable(item)}
    return {
        name: item
        for name, item in inner.items()
        if isinstance(item, FunctionType) and item.__code__.co_qualname.split(".")[0] != "__create_fn__"
        if item.__module__ in ("__main__", __name__)
    }


def _definition(target: Any) -> _Definition:
    codes = [function.__code__ for function in _functions(target).values()]
    places = [(code.co_filename, code.co_firstlineno) for code in codes]
    if not places:  # a class without methods: the script, or the newest cell that has one of its name
        cells = [file for file, entry in linecache.cache.items() if len(entry) > 1 and entry[1] is None]
        places = [(file, 0) for file in [getattr(sys.modules["__main__"], "__file__", ""), *cells[::-1]]]
    for file, line in places:
        with suppress(SyntaxError):
            for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
                if isinstance(node, _Definition) and node.name == target.__name__:
                    first = min(part.lineno for part in [node, *node.decorator_list])
                    if not line or first <= line <= (node.end_lineno or first):
                        return node
    raise _NotCarried(f"Python has not kept the source of {target.__name__}; {_WAY_FORWARD}")


def _traits(target: Any) -> dict[str, Any]:
    """What tells a definition that was changed after it was made from a fresh one."""
    members = vars(target) if inspect.isclass(target) else {}
    traits: dict[str, Any] = {name: _literal(item, set()) for name, item in members.items() if name[0] != "_"}
    for name, function in _functions(target).items():
        code = function.__code__
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        constants = [item for item in code.co_consts if not isinstance(item, str)]
        traits[name] = code.co_names, [_literal(item, set()) for item in (*defaults, *constants)]
    return traits
