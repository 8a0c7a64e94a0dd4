"""Finding and building a model or policy by name. Built-in ones and users' own take the same path."""

import copy
import functools
import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from airloom_core.errors import AirloomError, BadInput, suggest
from airloom_core.own_code import seed_in_use
from airloom_core.scenario.section import Pluggable
from airloom_core.user_calls import calling, is_built_in

Builtins = Mapping[str, Callable[..., Any] | str]
"""Short names, each for a class or function, or for its `module:name` where importing it is slow."""


def find(key: str, name: str, builtins: Builtins) -> Callable[..., Any]:
    """The class or function that the scenario's `key` names. Call this inside `own_code.importing`."""
    target = builtins.get(name, name)
    if callable(target):
        return target
    module_name, colon, attribute = target.partition(":")
    if not colon:
        raise BadInput(f"{key}: no such choice as {name!r}; {suggest(name, builtins)} (or give module:name)")
    if not all(
        part.isidentifier() for part in module_name.replace("-", "_").split(".")
    ) or module_name.endswith(".py"):
        raise BadInput(
            f"{key}: give the module's name, not its file's, as in {Path(module_name).stem or 'mine'}:{attribute}; "
            "code_dir says which folder it is in"
        )
    if module_name in sys.stdlib_module_names:
        raise BadInput(f"{key}: {module_name} is a module of Python's own; give your file another name")
    try:
        with calling(f"import {module_name}", None, seed_in_use()) if target == name else nullcontext():
            module = importlib.import_module(module_name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            raise BadInput(
                f"{key}: no module {module_name}; put {module_name}.py beside the scenario"
            ) from None
        fix = '; install PyTorch with pip install "airloom[torch]"' * (getattr(error, "name", "") == "torch")
        raise BadInput(f"{key}: importing {module_name} failed{fix}\n{users_traceback(error)}") from None
    found = getattr(module, attribute, None)
    if not callable(found):
        public = [item for item, value in vars(module).items() if callable(value) and item[0] != "_"]
        raise BadInput(
            f"{key}: {module_name} has no class or function {attribute}; {suggest(attribute, public)}"
        )
    return found  # type: ignore[no-any-return]


def bind(key: str, target: Callable[..., Any], section: Pluggable, **offered: Any) -> functools.partial[Any]:
    """`target` with the parameters it names filled in from `offered`, the section's keys and its `settings`.

    Built-in code takes no `settings`. A default in a user's signature is never overridden by a key's default.
    """
    parameters = inspect.signature(target).parameters
    table = key.partition(".")[0]
    known = {name: value for name, value in (dict(section) | offered).items() if name in parameters}
    if is_built_in(target):
        return functools.partial(target, **known)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for setting in section.settings.keys() - parameters.keys():
            fix = suggest(setting, parameters) if parameters else "it takes none"
            raise BadInput(f"{key}: {_name(target)} has no setting {setting}; {fix}")
    for name in sorted(known.keys() - offered.keys() - section.settings.keys()):
        if (default := parameters[name].default) is not inspect.Parameter.empty:
            usual = type(section).model_fields[name].get_default(call_default_factory=True)
            if known.pop(name) not in (usual, default):
                raise BadInput(
                    f"{table}.{name}: {_name(target)} has a default of its own for {name}; "
                    f"set {table}.settings.{name} instead"
                )
    return functools.partial(target, **known | copy.deepcopy(section.settings))


def call(key: str, factory: functools.partial[Any]) -> Any:
    """Call a bound class or factory, blaming the scenario for settings that it lacks or refuses."""
    with calling(key, factory, seed_in_use()):
        return call_as_seeded(key, factory)


def call_as_seeded(key: str, factory: functools.partial[Any]) -> Any:
    """Like `call`, where the caller has seeded the global generators."""
    _require_settings(key, factory)
    try:
        return factory()
    except (AirloomError, MemoryError):
        raise
    except Exception as error:
        raise BadInput(f"{key}: {_name(factory.func)} failed\n{users_traceback(error)}") from None


def build(key: str, name: str, builtins: Builtins, section: Pluggable, **offered: Any) -> Any:
    """A policy ready to call: an instance of the named class, or the named function with its settings."""
    target = find(key, name, builtins)
    bound = bind(key, target, section, **offered)
    if inspect.isclass(target):
        return call(key, bound)
    # The first parameter is what the loop passes, even if it shares its name with a key.
    bound.keywords.pop(next(iter(inspect.signature(target).parameters), ""), None)
    _require_settings(key, bound, None)
    return bound


def _require_settings(key: str, bound: functools.partial[Any], *passed: object) -> None:
    try:
        inspect.signature(bound.func).bind(*bound.args, *passed, **bound.keywords)
    except TypeError as error:
        fix = (
            f"add it to [{key.partition('.')[0]}.settings]"
            if "missing" in str(error)
            else "see docs/extending.md"
        )
        raise BadInput(f"{key}: {_name(bound.func)}: {error}; {fix}") from None


def _name(target: Callable[..., Any]) -> str:
    return getattr(target, "__name__", type(target).__name__)


def users_traceback(error: Exception, *hidden: str) -> str:
    """The traceback without the frames of the loading machinery, and of the files in the folders `hidden`."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        frame
        for frame in report.stack
        if not frame.filename.startswith((str(Path(__file__).parent), *hidden))
        and "importlib" not in frame.filename
    ]
    return "".join(report.format()).rstrip()
