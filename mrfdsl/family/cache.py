"""Values that are derived from an immutable object, and kept with it."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any


class Cache(dict[Hashable, Any]):
    """`cache(key, make)` is `make()`, computed once. A pickled or copied cache starts empty."""

    def __call__[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in self:
            self[key] = make()
        return self[key]

    def during[Value](self, owner: object, make: Callable[[], Value]) -> Value:
        """`make()`, computed once for an `owner` that never changes, and forgotten with it."""
        if id(owner) not in self:
            weakref.finalize(owner, self.pop, id(owner), None)
        return self(id(owner), make)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Cache, ()
