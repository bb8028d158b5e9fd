import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sparsewave.runtime.memo import Memo


@pytest.mark.parametrize("in_parallel", [False, True])
def test_a_forked_child_does_not_wait_for_its_parents_thread(in_parallel):
    memo = Memo(in_parallel=in_parallel)
    is_making, may_finish = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(memo.get_or_create, "key", lambda: (is_making.set(), may_finish.wait()))
        is_making.wait()
        if not (child := os.fork()):
            signal.alarm(30)
            os._exit(memo.get_or_create("key", lambda: 7))
        status = os.waitpid(child, 0)[1]
        may_finish.set()
    assert os.waitstatus_to_exitcode(status) == 7
