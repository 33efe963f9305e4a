"""A tree of frozen dataclasses as JSON and arrays, and back.

None, booleans, integers, finite floats and strings are themselves, and a tuple is a JSON array.
Anything else is an object with one key, its tag. Only the tables of tags decide what is built.
"""

import io
import math
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, fields
from typing import Any

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.functions import UserFunction
from musvmstat.storage.container import checksum
from musvmstat.storage.values import KINDS

Functions = Mapping[str, Callable[..., Any]]


def saved_fields(cls: type) -> list[str]:
    return [field.name for field in fields(cls) if field.metadata.get("saved", True)]


def _default(field: Field[Any]) -> Any:
    if field.default_factory is not MISSING:
        return field.default_factory()
    if field.default is MISSING:
        raise KeyError(field.name)
    return field.default


class Writer:
    """Encodes a tree, and collects the arrays and functions that it refers to."""

    def __init__(self, classes: Mapping[str, type]) -> None:
        self._tags = {cls: tag for tag, cls in classes.items()}
        self.arrays: dict[str, bytes] = {}
        self.functions: dict[str, Callable[..., Any]] = {}

    def encode(self, value: Any, place: str = "fit") -> Any:
        cls = type(value)
        if value is None or cls in (bool, int, str) or (cls is float and math.isfinite(value)):
            return value
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, tuple):
            return [self.encode(item, place) for item in value]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return {"array": self._array(value)}
        if isinstance(value, UserFunction):
            return {"function": self._function(value)}
        if cls in self._tags:
            names = saved_fields(cls)
            return {
                self._tags[cls]: {
                    name: self.encode(getattr(value, name), f"{place}.{name}") for name in names
                }
            }
        for tag, kind in KINDS.items():
            if isinstance(value, kind.type):
                return {tag: self.encode(kind.parts(value), place)}
        raise InputError(
            f"{place} holds a {cls.__name__}, which a saved fit cannot. Fit again with numbers, "
            "text or dates in its place."
        )

    def _array(self, array: Array) -> str:
        stream = io.BytesIO()
        np.save(stream, array, allow_pickle=False)
        content = stream.getvalue()
        key = checksum(content)
        self.arrays[key] = content
        return key

    def _function(self, user: UserFunction) -> str:
        if self.functions.setdefault(user.name, user.function) != user.function:
            raise InputError(
                f"it uses two different functions named {user.name!r}, and load_fit asks for "
                "functions by name. Rename one and fit again."
            )
        return user.name


class Reader:
    """Decodes a tree. Each part that holds code checks it before anything is built on that part."""

    def __init__(
        self, classes: Mapping[str, type], arrays: Callable[[str], bytes], functions: Functions
    ) -> None:
        self._classes, self._content, self._functions = classes, arrays, functions
        self._arrays: dict[str, Array] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(self.decode, node))
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        if tag == "array":
            return self._array(content)
        if tag == "function":
            return UserFunction(content, self._functions[content])
        if tag in KINDS:
            return KINDS[tag].build(*self.decode(content))
        return self._instance(tag, content)

    def _array(self, key: str) -> Array:
        if key not in self._arrays:
            self._arrays[key] = np.lib.format.read_array(
                io.BytesIO(self._content(key)), allow_pickle=False
            )
        return self._arrays[key]

    def _instance(self, tag: str, content: dict[str, Any]) -> Any:
        cls = self._classes.get(tag)
        if cls is None or not set(content) <= set(saved_fields(cls)):
            raise InputError(
                f"it has a part, {tag!r}, that this version does not know. Upgrade musvmstat."
            )
        # As pickle does it: a public class may have a constructor that takes other arguments.
        instance: Any = object.__new__(cls)
        for field in fields(cls):
            value = self.decode(content[field.name]) if field.name in content else _default(field)
            object.__setattr__(instance, field.name, value)
        if hasattr(instance, "check_safe"):
            instance.check_safe()
        return instance
