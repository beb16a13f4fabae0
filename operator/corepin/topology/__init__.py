"""CPU sets, the model of a machine, and reading it from sysfs."""

from corepin.topology.core_types import CoreType
from corepin.topology.cpuset import CPUSet
from corepin.topology.machine import Topology
from corepin.topology.numa import NumaNode
from corepin.topology.sysfs import DiscoveryError

__all__ = ["CPUSet", "CoreType", "DiscoveryError", "NumaNode", "Topology"]
