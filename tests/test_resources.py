import threading

import pytest

from mrfdsl.resources import beside, limits, memory_budget, parallel_map


@pytest.mark.parametrize("threads", [1, 2])
def test_work_beside_the_caller_keeps_its_limits_and_raises_to_it(threads):
    with limits(threads, "3MB"):
        budget, failing = beside(memory_budget), beside(lambda: 1 / 0)
        assert budget() == 3_000_000
        with pytest.raises(ZeroDivisionError):
            failing()


def test_nothing_waits_for_a_busy_pool():
    release = threading.Event()
    with limits(2):
        busy = beside(lambda: release.wait(60))
        assert beside(lambda: parallel_map(abs, [-1, -2, -3]))() == [1, 2, 3]
        release.set()
        assert busy()
