"""Reads an agent's metrics."""

import urllib.request


def fetch(port: int, path: str) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}{path}") as page:
        return str(page.read().decode())


def scrape(port: int) -> dict[str, float]:
    """Returns each sample's value, keyed by the metric name with its labels."""
    samples = (line.rpartition(" ") for line in fetch(port, "/metrics").splitlines() if line[0] != "#")
    return {name: float(value) for name, _, value in samples}
