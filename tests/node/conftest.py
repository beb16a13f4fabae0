from contextlib import suppress

import pytest
import yaml

CHANGING = ("pools", "assignments", "waiting", "sharePool", "conditions")


def pytest_itemcollected(item):
    """Each tier stays in one process, in order."""
    item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A failure comes with what can still be learnt from the node."""
    report = yield
    if report.failed and (node := item.funcargs.get("node") or item.funcargs.get("booted")):
        for title, describe in (("logs", type(node).logs), ("containers", containers), ("status", status)):
            with suppress(LookupError, OSError):
                report.sections.append((f"the node's {title}", describe(node)))
    return report


def containers(node):
    return "\n".join(
        f"{name}: {node.cpus(name)}, {node.bandwidth(name)} in {node.bandwidth(name, of_pod=True)}"
        for name in node.pod_names()
        if node.pod(name)["status"]["phase"] == "Running"
    )


def status(node):
    return yaml.dump({key: value for key, value in node.published().items() if key in CHANGING})
