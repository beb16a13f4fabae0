apiVersion: v2
name: nrt-crd
description: NodeResourceTopology's CRD. Helm can't make a file in crds/ optional, but it can a subchart.
version: 0.2.0
