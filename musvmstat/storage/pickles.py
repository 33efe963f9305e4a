"""Pickles. A study goes through the records of a saved fit, and those of 1.0.0 are migrated.

A pickle of 1.0.0 names that release's classes, and fills their instances with its fields whatever
the classes have now. So each such name must lead to some class, and the object at the top of the
pickle must pass what it holds through the migration of format 1.
"""

import copyreg
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from musvmstat.storage import format1
from musvmstat.storage.sections import from_sections, to_sections
from musvmstat.training.study import Study

_CACHED = ("tree", "reads", "_contrasts")  # of 1.0.0's objects, and computed again
# Users may have pickled these on their own, so they migrate themselves.
_PUBLIC = ("Utility", "Regions")
_OLD_NAMES: dict[type, str] = {}


def install(moved: dict[str, Any]) -> None:
    """Make both kinds of pickle work. `moved` says what further names of 1.0.0 now stand for."""
    copyreg.pickle(Study, lambda study: (from_sections, (to_sections(study),)))
    for name, old in format1.CLASSES.items():
        cls = _provide(f"{old.module}.{name}", type(name, (), {}))
        if name in _PUBLIC:
            cls.__setstate__ = _state_setter(name)
        else:
            _OLD_NAMES[cls] = name
    for path in ("expressions.syntax.Node", "api.fitting.update"):
        _provide(path, type("Unused", (), {}))
    for path, present in moved.items():
        _provide(path, present)


def migrated_study(old: Study) -> Study:
    """The study that a pickle of 1.0.0 built from that release's four arguments."""
    parts = zip(("spec", "model", "rows", "call"), vars(old).values(), strict=False)
    return from_sections(format1.sections_of(_migrated(dict(parts))))


def _migrated(value: Any) -> Any:
    if type(value) in _OLD_NAMES:
        content = {name: item for name, item in vars(value).items() if name not in _CACHED}
        return format1.migrate(_OLD_NAMES[type(value)], _migrated(content))
    if type(value) is dict:
        return {key: _migrated(item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(map(_migrated, value))
    return value


def _state_setter(name: str) -> Any:
    def set_state(instance: Any, state: dict[str, Any]) -> None:
        vars(instance).update(vars(format1.migrate(name, _migrated(state))))

    return set_state


def _provide(path: str, stand_in: Any) -> Any:
    """What pickle finds under a name of 1.0.0, which is `stand_in` if the name is gone."""
    module_name, _, name = f"musvmstat.{path}".rpartition(".")
    try:
        module = import_module(module_name)
    except ModuleNotFoundError:
        module = sys.modules[module_name] = ModuleType(module_name)
    return vars(module).setdefault(name, stand_in)
