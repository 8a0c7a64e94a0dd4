"""Finding and building a model or policy by name. Built-in ones and users' own take the same path."""

import functools
import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from airloom_core.errors import BadInput, suggest
from airloom_core.scenario.section import Pluggable

Builtins = Mapping[str, Callable[..., Any] | str]
"""Short names, each for a class or function, or for its `module:name` where importing it is slow."""


def use_code_dir(folder: Path | None) -> None:
    """Let `module:name` find the modules in `folder`."""
    if folder is not None and str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()


def find(key: str, name: str, builtins: Builtins) -> Callable[..., Any]:
    """The class or function that the scenario's `key` names."""
    target = builtins.get(name, name)
    if callable(target):
        return target
    module_name, colon, attribute = target.partition(":")
    if not colon:
        raise BadInput(f"{key}: no such choice as {name!r}; {suggest(name, builtins)} (or give module:name)")
    if module_name == "__main__":
        raise BadInput(
            f"{key}: nodes cannot import __main__; put {attribute} in a file and give file:{attribute}"
        )
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            raise BadInput(
                f"{key}: no module {module_name}; put {module_name}.py beside the scenario"
            ) from None
        raise BadInput(f"{key}: importing {module_name} failed\n{traceback.format_exc()}") from None
    found = getattr(module, attribute, None)
    if not callable(found):
        public = [item for item, value in vars(module).items() if callable(value) and item[0] != "_"]
        raise BadInput(
            f"{key}: {module_name} has no class or function {attribute}; {suggest(attribute, public)}"
        )
    return found  # type: ignore[no-any-return]


def bind(key: str, target: Callable[..., Any], section: Pluggable, **offered: Any) -> functools.partial[Any]:
    """`target` with the parameters it names filled in from the section, its `settings` and `offered`."""
    parameters = inspect.signature(target).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for setting in section.settings.keys() - parameters.keys():
            if not target.__module__.startswith(("airloom_core.", "ap_server.")):
                fix = suggest(setting, parameters) if parameters else "it takes none"
                raise BadInput(f"{key}: {target.__name__} has no setting {setting}; {fix}")
        given = {name: value for name, value in section.settings.items() if name in parameters}
    else:
        given = section.settings
    known = {name: value for name, value in (dict(section) | offered).items() if name in parameters}
    return functools.partial(target, **known | given)


def call(key: str, factory: Callable[..., Any]) -> Any:
    """Call a bound class or factory, blaming the scenario for settings that it lacks."""
    try:
        inspect.signature(factory).bind()
    except TypeError as error:
        raise BadInput(f"{key}: {error}; add it to [{key.partition('.')[0]}.settings]") from None
    return factory()


def build(key: str, name: str, builtins: Builtins, section: Pluggable, **offered: Any) -> Any:
    """A policy ready to call: an instance of the named class, or the named function with its settings."""
    target = find(key, name, builtins)
    bound = bind(key, target, section, **offered)
    if inspect.isclass(target):
        return call(key, bound)
    # The first parameter is what the loop passes, even if it shares its name with a key.
    bound.keywords.pop(next(iter(inspect.signature(target).parameters), ""), None)
    return bound
