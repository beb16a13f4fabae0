"""A machine as it would be published with no pods and no policy."""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from corepin.api.node_topology import Kubelet, Status
from corepin.api.policy import Policy, PolicyError
from corepin.cli.inputs import capture
from corepin.cli.terminal import Failure
from corepin.planner.capacity import NodeCapacity
from corepin.planner.plan import plan
from corepin.planner.status import report
from corepin.sources import kubelet
from corepin.topology import DiscoveryError, Topology
from corepin.topology.numa import mapped_hugepages


def read_host(root: Path | None) -> tuple[str, Status]:
    """Returns the machine's name and status. `root` is a folder or a sysfs archive."""
    root = root or Path("/")
    config = kubelet.read_config(root) or kubelet.Config()
    try:
        capacity = NodeCapacity.empty(_discover(root), Policy(), kubelet_reserved=config.reserved_system_cpus)
    except (DiscoveryError, PolicyError, OSError) as error:
        raise Failure(error) from None
    name = root.resolve().name.partition(".tar")[0] or os.uname().nodename
    mapped = mapped_hugepages(str(root).rstrip("/"), capacity.topology.nodes)
    status = report(plan(replace(capacity, mapped_pages=mapped), [], {}), mapped=mapped)
    if manager := kubelet.read_cpu_manager(root).policy[:63]:
        settings = Kubelet(cpu_manager_policy=manager, reserved_cpus=config.reserved_system_cpus)
        status = status.model_copy(update={"kubelet": settings})
    return name.lower(), status


def _discover(root: Path) -> Topology:
    if not root.is_file():
        return Topology.discover(root)
    with TemporaryDirectory() as folder:
        capture.unpack(root, Path(folder))
        try:
            return Topology.discover(folder)
        except DiscoveryError as error:
            raise DiscoveryError(str(error).replace(folder, str(root))) from None
