# An inference server whose CPUs feed a GPU. If the device plugin reports the GPU's NUMA node, the CPUs
# come from there, with no annotation. `numa: single` keeps them all on one NUMA node. See docs/pinning.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
spec:
  replicas: 1
  selector:
    matchLabels: {app: inference}
  template:
    metadata:
      labels: {app: inference}
      annotations:
        corepin.dev/numa: single
    spec:
      containers:
        - name: server
          image: vllm/vllm-openai:v0.10.0
          args: [--model, Qwen/Qwen2.5-1.5B-Instruct]
          ports:
            - containerPort: 8000
          resources:
            limits: {cpu: 8, memory: 16Gi, nvidia.com/gpu: 1}
