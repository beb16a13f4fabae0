"""Reads an agent's metrics."""

from contextlib import closing
from http.client import HTTPConnection


def fetch(port: int, path: str) -> str:
    """Raises OSError unless the answer is 200."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        text = response.read().decode()
    if response.status != 200:
        raise OSError(f"GET {path}: {response.status} {text}")
    return text


def scrape(port: int) -> dict[str, float]:
    """Returns each sample's value, keyed by the metric name with its labels."""
    samples = (line.rpartition(" ") for line in fetch(port, "/metrics").splitlines() if line[0] != "#")
    return {name: float(value) for name, _, value in samples}
