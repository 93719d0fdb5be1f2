"""A race times fastrl and its rivals in turn; the report prints and draws every race."""

import time

import pytest
from report import Result, publish

_SECONDS_EACH = 0.7
_results = []


def pytest_addoption(parser):
    parser.addoption("--publish", action="store_true", help="rewrite the table and figure in docs/")


def _seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


@pytest.fixture
def race(benchmark):
    """``race(group, case, (call, amount), {rival: (call, amount)}, target=...)``.

    Rates are amounts over the shortest time, so compiling does not count. Rounds alternate
    between fastrl and its rivals, so that a noisy spell touches both. The fastest rival counts.
    """

    def run(group, case, ours, rivals, *, unit, target=1.0, traffic=None):
        ours[0]()
        rounds = int(min(200, max(2, _SECONDS_EACH / _seconds(ours[0]))))
        times = {name: [] for name in rivals}

        def time_rivals():
            for name, (call, _) in rivals.items():
                if len(times[name]) < 2 or sum(times[name][1:]) < _SECONDS_EACH:
                    times[name].append(_seconds(call))
            if rounds > 20:
                ours[0]()  # the rivals have just emptied the caches

        benchmark.pedantic(ours[0], setup=time_rivals, rounds=rounds)
        seconds = benchmark.stats.stats.min
        rates = {name: rivals[name][1] / min(times[name]) for name in rivals}
        rival = max(rates, key=rates.get)
        flow = traffic and traffic / seconds
        _results.append(
            Result(group, case, unit, ours[1] / seconds, rival, rates[rival], target, flow)
        )

    return run


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    if _results:
        to_docs = config.getoption("--publish") and exitstatus == pytest.ExitCode.OK
        terminalreporter.write_line(publish(_results, to_docs=to_docs))
