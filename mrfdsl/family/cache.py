"""Values that are derived from an immutable object, and kept with it."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Cache(dict[Hashable, Any]):
    """`cache(key, make)` is `make()`, computed once. A pickled or copied cache starts empty."""

    def __call__(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in self:
            self[key] = make()
        return self[key]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Cache, ()
