"""A user's own function, as part of a fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class UserFunction:
    """A function with the name under which `load_fit` asks for it again."""

    name: str
    function: Callable[..., Any]

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        # Plain pickle refuses lambdas and nested functions, which scripts are full of.
        import cloudpickle

        return _restore, (self.name, cloudpickle.dumps(self.function))


def _restore(name: str, pickled: bytes) -> UserFunction:
    """Pickles refer to this function, so its name and module must stay."""
    import cloudpickle

    return UserFunction(name, cloudpickle.loads(pickled))
