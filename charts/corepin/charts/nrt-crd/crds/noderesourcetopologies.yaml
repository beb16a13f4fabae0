apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderesourcetopologies.topology.node.k8s.io
  annotations:
    # The API server asks for this in a k8s.io group.
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/pull/1870
spec:
  group: topology.node.k8s.io
  scope: Cluster
  names:
    kind: NodeResourceTopology
    plural: noderesourcetopologies
    shortNames: [node-res-topo]
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: A node's resources by zone. Named after its Node.
          type: object
          required: [zones]
          properties: &properties
            attributes: &attributes
              description: Further facts, by name.
              type: array
              items:
                type: object
                required: [name, value]
                properties:
                  name: {type: string}
                  value: {type: string}
            topologyPolicies:
              description: Deprecated in favour of the topologyManagerPolicy and topologyManagerScope attributes.
              type: array
              items: {type: string}
            zones:
              description: A NUMA node is a zone of type Node, named node-ID.
              type: array
              items:
                type: object
                required: [name, type]
                properties:
                  name: {type: string}
                  type: {type: string}
                  parent: {type: string}
                  attributes: *attributes
                  costs:
                    description: Distances to zones, by their names.
                    type: array
                    items:
                      type: object
                      required: [name, value]
                      properties:
                        name: {type: string}
                        value: {type: integer, format: int64}
                  resources:
                    description: What the zone has and what is left.
                    type: array
                    items:
                      type: object
                      required: [name, capacity, allocatable, available]
                      properties:
                        name: {type: string}
                        capacity: &quantity
                          anyOf: [{type: integer}, {type: string}]
                          x-kubernetes-int-or-string: true
                        allocatable: *quantity
                        available: *quantity
    # Older exporters and schedulers in the same cluster still use it.
    - name: v1alpha1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          type: object
          required: [topologyPolicies, zones]
          properties: *properties
