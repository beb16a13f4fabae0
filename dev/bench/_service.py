"""The program that `gain` runs in a container: it serves a request at each tick, and logs rounds of p99."""

import statistics
import sys
import time


def serve(interval: float, work: float) -> float:
    """Seconds from when the request was due until it had its CPU time."""
    due = time.monotonic() + interval
    time.sleep(interval)
    done = time.thread_time() + work
    while time.thread_time() < done:
        pass
    return time.monotonic() - due


if __name__ == "__main__":
    interval, work, requests = map(float, sys.argv[1:])
    while True:
        latencies = [serve(interval, work) for _ in range(int(requests))]
        print(statistics.quantiles(latencies, n=100, method="inclusive")[98], flush=True)
