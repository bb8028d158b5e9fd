"""Things that are costly to make, and made once even when several threads ask."""

import threading
from collections.abc import Callable
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Memo(dict[_Key, _Value]):
    def __init__(self) -> None:
        super().__init__()
        self._making = threading.RLock()

    def once(self, key: _Key, make: Callable[[], _Value]) -> _Value:
        if key not in self:
            with self._making:
                if key not in self:
                    self[key] = make()
        return self[key]
