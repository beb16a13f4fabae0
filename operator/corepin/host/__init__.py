"""The node itself: cgroups, NRI, the kubelet's files and socket, usage counters."""
