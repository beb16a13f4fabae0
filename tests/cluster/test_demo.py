import json
import os
import re
import subprocess
import sys
from pathlib import Path

from dev import PROJECT, TOOLS
from dev.waiting import until


def test_the_demo_shows_its_pods_serves_kubectl_and_cleans_up(tmp_path):
    with (log := tmp_path / "log").open("w") as output:
        demo = subprocess.Popen([sys.executable, "-m", "dev.demo", "--stay"], cwd=PROJECT, stdout=output)
    try:
        until(lambda: "export PATH" in log.read_text() or demo.poll() is not None, "the demo", timeout=180)
        shown = log.read_text()
        assert "simulated" in shown and "Needs attention" not in shown
        assert re.search(r"edge-1 +16 +1 +1 +core:8,atom:8 +12 +2 +cgroup +True", shown)
        assert re.search(r"default/db-0/postgres +LSE", shown)
        assert re.search(r"edge-1 +telemetry/upload +8-15", shown)
        assert re.search(r"default/db-0/postgres +LSE +\d\.\d\d .* [\d,-]+\n", shown)
        advice = " ".join(shown.partition("corepin advise")[2].split())
        assert all(f"{action}: " in advice for action in ("pin", "burst", "isolate", "resize"))

        kubeconfig = Path(re.search("KUBECONFIG=(.*)", shown)[1])
        env = os.environ | {"KUBECONFIG": str(kubeconfig), "KUBECACHEDIR": str(tmp_path)}

        def kubectl(*arguments):
            return subprocess.check_output([TOOLS / "bin/kubectl", *arguments], env=env)

        def pinned():
            return json.loads(kubectl("get", "ntopo", "server-1", "-ojson"))["status"]["summary"]["pinned"]

        before = pinned()
        for replicas in (3, 1):
            kubectl("scale", "deployment", "web", f"--replicas={replicas}")
            until(lambda replicas=replicas: pinned() == before + 2 * (replicas - 2), poll=0.2)
    finally:
        demo.terminate()
        demo.wait()
    assert demo.returncode == 0
    assert not kubeconfig.parent.exists()
