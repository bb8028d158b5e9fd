"""Things that are costly to make, and made once even when several threads ask."""

import os
import threading
from collections.abc import Callable
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_Lock = TypeVar("_Lock", bound="threading.Lock | threading.RLock")


class Memo(dict[_Key, _Value]):
    def __init__(self, *, in_parallel: bool = False) -> None:
        """With `in_parallel`, threads may make the values of different keys at the same time."""
        self._in_parallel = in_parallel
        self._locks: dict[object, threading.RLock] = {}

    def get_or_create(self, key: _Key, make: Callable[[], _Value]) -> _Value:
        if key not in self:
            # A forked child takes new locks: the thread that holds an old one is not in it.
            scope = os.getpid(), key if self._in_parallel else None
            with self._locks.setdefault(scope, threading.RLock()):
                if key not in self:
                    self[key] = make()
        return self[key]


def fork_safe(lock: _Lock) -> _Lock:
    """Makes a fork wait for a lock that lasts, so that the child never finds it held for good."""
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock
