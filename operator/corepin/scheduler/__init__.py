"""`corepin extender`: the kube-scheduler extender."""
