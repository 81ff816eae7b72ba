# The cluster of snapshot.json. Its pods were created one at a time, in this order.
apiVersion: v1
kind: Namespace
metadata: {name: research}
---
apiVersion: v1
kind: Namespace
metadata: {name: serving}
---
apiVersion: v1
kind: Node
metadata:
  name: a0
  labels: {kubernetes.io/hostname: a0, rack: a}
spec:
  taints: []
status:
  capacity: {cpu: '8', memory: 16Gi, pods: '110', nvidia.com/gpu: '4'}
  allocatable: {cpu: '8', memory: 16Gi, pods: '110', nvidia.com/gpu: '4'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: a1
  labels: {kubernetes.io/hostname: a1, rack: a}
spec:
  taints: []
status:
  capacity: {cpu: '8', memory: 16Gi, pods: '110', nvidia.com/gpu: '4'}
  allocatable: {cpu: '8', memory: 16Gi, pods: '110', nvidia.com/gpu: '4'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: b0
  labels: {kubernetes.io/hostname: b0, rack: b}
spec:
  taints: []
status:
  capacity: {cpu: '8', memory: 16Gi, pods: '110', nvidia.com/gpu: '4'}
  allocatable: {cpu: '8', memory: 16Gi, pods: '110', nvidia.com/gpu: '4'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec:
  selectors:
  - cel: {expression: device.driver == 'gpu.example.com'}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: b0-gpu.example.com}
spec:
  driver: gpu.example.com
  pool: {name: b0, generation: 1, resourceSliceCount: 1}
  nodeName: b0
  devices:
  - {name: gpu-0}
  - {name: gpu-1}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: held, namespace: default}
spec:
  devices:
    requests:
    - name: r0
      exactly: {deviceClassName: gpu, allocationMode: ExactCount, count: 1}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: too-many, namespace: default}
spec:
  devices:
    requests:
    - name: r0
      exactly: {deviceClassName: gpu, allocationMode: ExactCount, count: 2}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata:
  name: quota
  namespace: research
  annotations: {berth.dev/weight: '2'}
spec:
  min: {nvidia.com/gpu: '4'}
  max: {nvidia.com/gpu: '10'}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: quota, namespace: serving}
spec:
  min: {nvidia.com/gpu: '8'}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: short, namespace: serving}
spec: {minMember: 3}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-0
  namespace: research
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: train, uid: train, controller: true}
  annotations: {berth.dev/gang-size: '4', kueue.x-k8s.io/podset-required-topology: rack}
spec:
  schedulerName: berth
  containers:
  - name: main
    image: pause:3.10
    resources:
      requests: {nvidia.com/gpu: '2'}
      limits: {nvidia.com/gpu: '2'}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-1
  namespace: research
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: train, uid: train, controller: true}
  annotations: {berth.dev/gang-size: '4', kueue.x-k8s.io/podset-required-topology: rack}
spec:
  schedulerName: berth
  containers:
  - name: main
    image: pause:3.10
    resources:
      requests: {nvidia.com/gpu: '2'}
      limits: {nvidia.com/gpu: '2'}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-2
  namespace: research
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: train, uid: train, controller: true}
  annotations: {berth.dev/gang-size: '4', kueue.x-k8s.io/podset-required-topology: rack}
spec:
  schedulerName: berth
  containers:
  - name: main
    image: pause:3.10
    resources:
      requests: {nvidia.com/gpu: '2'}
      limits: {nvidia.com/gpu: '2'}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-3
  namespace: research
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: train, uid: train, controller: true}
  annotations: {berth.dev/gang-size: '4', kueue.x-k8s.io/podset-required-topology: rack}
spec:
  schedulerName: berth
  containers:
  - name: main
    image: pause:3.10
    resources:
      requests: {nvidia.com/gpu: '2'}
      limits: {nvidia.com/gpu: '2'}
---
apiVersion: v1
kind: Pod
metadata: {name: over-max, namespace: research}
spec:
  schedulerName: berth
  containers:
  - name: main
    image: pause:3.10
    resources:
      requests: {nvidia.com/gpu: '4'}
      limits: {nvidia.com/gpu: '4'}
---
apiVersion: v1
kind: Pod
metadata:
  name: short-0
  namespace: serving
  labels: {scheduling.x-k8s.io/pod-group: short}
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: short, uid: short, controller: true}
  annotations: {kueue.x-k8s.io/podset-preferred-topology: rack}
spec:
  schedulerName: berth
  containers:
  - name: main
    image: pause:3.10
    resources:
      requests: {nvidia.com/gpu: '1'}
      limits: {nvidia.com/gpu: '1'}
---
apiVersion: v1
kind: Pod
metadata:
  name: short-1
  namespace: serving
  labels: {scheduling.x-k8s.io/pod-group: short}
  ownerReferences:
  - {apiVersion: batch/v1, kind: Job, name: short, uid: short, controller: true}
  annotations: {kueue.x-k8s.io/podset-preferred-topology: rack}
spec:
  schedulerName: berth
  containers:
  - name: main
    image: pause:3.10
    resources:
      requests: {nvidia.com/gpu: '1'}
      limits: {nvidia.com/gpu: '1'}
---
apiVersion: v1
kind: Pod
metadata: {name: with-device, namespace: default}
spec:
  schedulerName: berth
  containers:
  - name: main
    image: pause:3.10
    resources: {}
  resourceClaims:
  - {name: c0, resourceClaimName: held}
---
apiVersion: v1
kind: Pod
metadata: {name: without-device, namespace: default}
spec:
  schedulerName: berth
  containers:
  - name: main
    image: pause:3.10
    resources: {}
  resourceClaims:
  - {name: c0, resourceClaimName: too-many}
---
apiVersion: v1
kind: Pod
metadata: {name: huge, namespace: default}
spec:
  schedulerName: berth
  containers:
  - name: main
    image: pause:3.10
    resources:
      requests: {cpu: '64'}
---
apiVersion: v1
kind: Pod
metadata: {name: gated, namespace: default}
spec:
  schedulerName: berth
  containers:
  - name: main
    image: pause:3.10
    resources: {}
  schedulingGates:
  - {name: example.com/hold}
---
apiVersion: v1
kind: Pod
metadata: {name: misspelt, namespace: default}
spec:
  schedulerName: bert
  containers:
  - name: main
    image: pause:3.10
    resources: {}
