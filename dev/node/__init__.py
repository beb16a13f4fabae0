"""Two real nodes for tests and benchmarks: containerd on this machine, and a kubelet in qemu."""
