"""promtool runs the chart's alerts on the series in alerts.yaml."""

import subprocess
from pathlib import Path

from dev.node import debian


def test_each_alert_fires_for_its_cause_and_for_nothing_like_it():
    cases = Path(__file__).with_name("alerts.yaml")
    result = subprocess.run(
        [debian.prometheus() / "promtool", "test", "rules", cases], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
