from itertools import count

import pytest

from app.models.parallel import Threads, in_background


def test_threads_keep_the_order_and_read_only_a_little_ahead():
    started = count()
    results = Threads(2).map(pow, 2, (next(started) for _ in range(1000)))
    assert [next(results) for _ in range(4)] == [1, 2, 4, 8]
    assert next(started) <= 7


def test_background_work_reports_only_while_awaited_and_stops_when_abandoned():
    reports = []

    def work(progress):
        while not reports:
            progress("walk", 0.5)
        return "solved"

    with pytest.raises(KeyboardInterrupt), in_background(work, lambda *report: reports.append(report)):
        raise KeyboardInterrupt
    with in_background(work, lambda *report: reports.append(report)) as result:
        assert not reports
        assert (result(), reports) == ("solved", [("walk", 0.5)])
