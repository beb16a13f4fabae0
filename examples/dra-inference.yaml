# An inference server that gets its GPU through Dynamic Resource Allocation, from NVIDIA's DRA driver.
# Its CPUs come from the GPU's NUMA node; this takes no annotation. `bind` keeps its memory there too.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: one-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly: {deviceClassName: gpu.nvidia.com}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  replicas: 1
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
      annotations:
        corepin.dev/memory: bind
    spec:
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: one-gpu}
      containers:
        - name: model
          image: vllm/vllm-openai:v0.10.0
          args: [--model, Qwen/Qwen2.5-1.5B-Instruct]
          ports:
            - containerPort: 8000
          resources:
            limits: {cpu: 4, memory: 16Gi}
            claims: [{name: gpu}]
