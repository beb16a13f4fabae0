"""A service that serves requests at intervals and logs the p99 latency of each round."""

import statistics
import sys
import time


def serve(interval: float, work: float) -> float:
    """Serves one request, and returns the seconds from when it was due until its work was done."""
    due = time.monotonic() + interval
    time.sleep(interval)
    done = time.thread_time() + work
    while time.thread_time() < done:
        pass
    return time.monotonic() - due


if __name__ == "__main__":
    interval, work, requests = map(float, sys.argv[1:])
    print("started", flush=True)
    while True:
        latencies = [serve(interval, work) for _ in range(int(requests))]
        print(statistics.quantiles(latencies, n=100, method="inclusive")[98], flush=True)
