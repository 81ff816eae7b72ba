status:
  nodes: 3
  pods: 5
  waitingPods: 7
  warnings: []
  schedulers:
  - names: [berth]
    source: release berth in namespace berth-system
    lease: berth-system/berth
    leader: vm_742fc4fa-084a-4bbd-ae3b-c1dcbf6bf1b6
    state: leading
    detail: Lease berth-system/berth was last renewed 1s ago
  - names: [default-scheduler]
    source: kube-scheduler
    lease: ''
    leader: ''
    state: unknown
    detail: its Lease is not to be seen, as on many managed clusters
  waiting:
  - namespace: default
    kind: Pod
    name: misspelt
    schedulerName: bert
    cause: noScheduler
    urgency: 0
    message: Nothing in the cluster shows a scheduler named 'bert', and none has tried the pod; did you mean berth?
    pods: 1
    replicas: 1
    podNames: [misspelt]
    ageSeconds: 4
    nearest: ''
    remedy: set schedulerName to berth
  - namespace: serving
    kind: Job
    name: short
    schedulerName: berth
    cause: gang
    urgency: 1
    message: 'PodGroup serving/short: 2 of 3 members exist'
    pods: 2
    replicas: 2
    podNames: [short-0, short-1]
    ageSeconds: 5
    nearest: ''
    remedy: ''
  - namespace: default
    kind: Pod
    name: huge
    schedulerName: berth
    cause: noNode
    urgency: 1
    message: 3 Insufficient cpu
    pods: 1
    replicas: 1
    podNames: [huge]
    ageSeconds: 4
    nearest: 'a0: needs 64 CPU, 8 free'
    remedy: lower the CPU request to 8 (on b0), if it can work that way
  - namespace: default
    kind: Pod
    name: without-device
    schedulerName: berth
    cause: noRoom
    urgency: 1
    message: 3 cannot allocate all claims
    pods: 1
    replicas: 1
    podNames: [without-device]
    ageSeconds: 4
    nearest: 'b0: needs 2 of class gpu; 2 on the node, 2 match, 1 free'
    remedy: add a node like b0
  - namespace: research
    kind: Pod
    name: over-max
    schedulerName: berth
    cause: quota
    urgency: 2
    message: 'ElasticQuota research/quota has a max of 10 nvidia.com/gpu: 8 in use, and the pod needs 4'
    pods: 1
    replicas: 1
    podNames: [over-max]
    ageSeconds: 5
    nearest: ''
    remedy: raise the max of ElasticQuota research/quota to 12 nvidia.com/gpu (on b0)
  - namespace: default
    kind: Pod
    name: gated
    schedulerName: berth
    cause: gated
    urgency: 2
    message: 'waiting for scheduling gates: [example.com/hold]'
    pods: 1
    replicas: 1
    podNames: [gated]
    ageSeconds: 4
    nearest: ''
    remedy: ''
  partialGangs: []
  holds: []
  teams:
  - namespace: research
    quota: quota
    weight: 2.0
    share: 0.16666666666666666
    resources:
      nvidia.com/gpu: {used: 8, min: 4, max: 10}
    problems: []
  - namespace: serving
    quota: quota
    weight: 1.0
    share: 0.0
    resources:
      nvidia.com/gpu: {used: 0, min: 8, max: null}
    problems: []
  waitingByNamespace: {default: 4, research: 1, serving: 2}
  pools:
  - name: default
    nodes: 3
    closed: 0
    resources:
      nvidia.com/gpu: {total: 12, free: 4, usable: 4, largest: 4}
      gpu.example.com devices: {total: 2, free: 1, usable: 1, largest: 1}
      cpu: {total: 24000, free: 24000, usable: 24000, largest: 8000}
      memory: {total: 51539607552, free: 51539607552, usable: 51539607552, largest: 17179869184}
  notes: []
explain research/train-0:
  namespace: research
  name: train-0
  node: a0
  fitsOn: null
  devices: []
  message: ''
  standstill: null
  holds: []
  nominees: []
  gang:
    title: Job research/train
    onNodes: 4
    minimum: 4
    short: false
    topologyKey: rack
    domains: [a]
  gangsAhead: []
  topology: null
  refusals: []
  rejections: []
  changes: []
  victims: []
  recorded:
    nodes: 3
    feasible: 2
    tied: 2
    standings:
    - node: a0
      scores: {NodeResourcesFit: 98}
    - node: a1
      scores: {NodeResourcesFit: 98}
  recomputed:
    nodes: 3
    feasible: 1
    tied: 1
    standings:
    - node: a0
      scores: {}
  profile: {schedulerName: berth, profile: berth, source: release berth in namespace berth-system}
  notes: []
  quota:
    team:
      namespace: research
      quota: quota
      weight: 2.0
      share: 0.16666666666666666
      resources:
        nvidia.com/gpu: {used: 8, min: 4, max: 10}
      problems: []
    status: null
    asks: {}
    overMax: false
    ahead: []
    reclaimsFrom: {}
    awaited: []
  workload: {kind: Job, name: train, replicas: 4, waiting: 0}
  warnings: []
explain research/over-max:
  namespace: research
  name: over-max
  node: null
  fitsOn: null
  devices: []
  message: 'ElasticQuota research/quota has a max of 10 nvidia.com/gpu: 8 in use, and the pod needs 4'
  standstill: null
  holds: []
  nominees: []
  gang: null
  gangsAhead: []
  topology: null
  refusals:
  - {plugin: CapacityScheduling, message: 'ElasticQuota research/quota has a max of 10 nvidia.com/gpu: 8 in use, and the pod needs 4', detail: ''}
  rejections: []
  changes:
  - steps: [raise the max of ElasticQuota research/quota to 12 nvidia.com/gpu]
    node: b0
  - steps: [lower the nvidia.com/gpu request to 2]
    node: b0
  victims: []
  recorded: null
  recomputed: null
  profile: {schedulerName: berth, profile: berth, source: release berth in namespace berth-system}
  notes: []
  quota:
    team:
      namespace: research
      quota: quota
      weight: 2.0
      share: 0.16666666666666666
      resources:
        nvidia.com/gpu: {used: 8, min: 4, max: 10}
      problems: []
    status: borrowing
    asks: {nvidia.com/gpu: 4}
    overMax: true
    ahead:
    - {namespace: default, status: noQuota, share: 0, pods: 2}
    reclaimsFrom: {}
    awaited: []
  workload: null
  warnings: []
explain serving/short-0:
  namespace: serving
  name: short-0
  node: null
  fitsOn: null
  devices: []
  message: '0/3 nodes are available: PodGroup serving/short: 2 of 3 members exist.'
  standstill: null
  holds: []
  nominees: []
  gang:
    title: PodGroup serving/short
    onNodes: 0
    minimum: 3
    short: false
    topologyKey: rack
    domains: []
  gangsAhead: []
  topology: null
  refusals: []
  rejections: []
  changes: []
  victims: []
  recorded: null
  recomputed: null
  profile: {schedulerName: berth, profile: berth, source: release berth in namespace berth-system}
  notes: []
  quota:
    team:
      namespace: serving
      quota: quota
      weight: 1.0
      share: 0.0
      resources:
        nvidia.com/gpu: {used: 0, min: 8, max: null}
      problems: []
    status: incomplete
    asks: {nvidia.com/gpu: 2}
    overMax: false
    ahead: []
    reclaimsFrom: {}
    awaited: []
  workload: {kind: Job, name: short, replicas: 2, waiting: 2}
  warnings: []
explain with-device:
  namespace: default
  name: with-device
  node: b0
  fitsOn: null
  devices:
  - {claim: held, request: r0, driver: gpu.example.com, pool: b0, device: gpu-0}
  message: ''
  standstill: null
  holds: []
  nominees: []
  gang: null
  gangsAhead: []
  topology: null
  refusals: []
  rejections: []
  changes: []
  victims: []
  recorded:
    nodes: 3
    feasible: 1
    tied: 1
    standings: []
  recomputed:
    nodes: 3
    feasible: 1
    tied: 1
    standings:
    - node: b0
      scores: {}
  profile: {schedulerName: berth, profile: berth, source: release berth in namespace berth-system}
  notes: []
  workload: null
  warnings: []
explain without-device:
  namespace: default
  name: without-device
  node: null
  fitsOn: null
  devices: []
  message: '0/3 nodes are available: 3 cannot allocate all claims. still not schedulable, preemption: 0/3 nodes are available: 1 No preemption victims found for incoming pod, 2 Preemption is not helpful
    for scheduling.'
  standstill: null
  holds: []
  nominees: []
  gang: null
  gangsAhead: []
  topology: null
  refusals: []
  rejections:
  - nodes: [b0]
    rules:
    - {plugin: DynamicResources, message: cannot allocate all claims, detail: 'needs 2 of class gpu; 2 on the node, 2 match, 1 free'}
  - nodes: [a0, a1]
    rules:
    - {plugin: DynamicResources, message: cannot allocate all claims, detail: 'needs 2 of class gpu; 0 on the node, 0 match, 0 free'}
  changes:
  - steps: [add a node like b0]
    node: b0-new-1
  victims: []
  recorded: null
  recomputed: null
  profile: {schedulerName: berth, profile: berth, source: release berth in namespace berth-system}
  notes: []
  quota:
    team: null
    status: noQuota
    asks: {}
    overMax: false
    ahead: []
    reclaimsFrom: {}
    awaited: []
  workload: null
  warnings: []
explain gated misspelt:
  items:
  - namespace: default
    name: gated
    node: null
    fitsOn: b0
    devices: []
    message: 'waiting for scheduling gates: [example.com/hold]'
    standstill: null
    holds: []
    nominees: []
    gang: null
    gangsAhead: []
    topology: null
    refusals: []
    rejections: []
    changes: []
    victims: []
    recorded: null
    recomputed:
      nodes: 3
      feasible: 3
      tied: 1
      standings:
      - node: b0
        scores: {NodeResourcesFit: 97}
      - node: a0
        scores: {NodeResourcesFit: 96}
      - node: a1
        scores: {NodeResourcesFit: 96}
    profile: {schedulerName: berth, profile: berth, source: release berth in namespace berth-system}
    notes: []
    quota:
      team: null
      status: noQuota
      asks: {}
      overMax: false
      ahead: []
      reclaimsFrom: {}
      awaited: []
    workload: null
    warnings: []
  - namespace: default
    name: misspelt
    node: null
    fitsOn: b0
    devices: []
    message: ''
    standstill: {cause: noScheduler, text: 'Nothing in the cluster shows a scheduler named ''bert'', and none has tried the pod; did you mean berth?', remedy: set schedulerName to berth}
    holds: []
    nominees: []
    gang: null
    gangsAhead: []
    topology: null
    refusals: []
    rejections: []
    changes: []
    victims: []
    recorded: null
    recomputed:
      nodes: 3
      feasible: 3
      tied: 1
      standings:
      - node: b0
        scores: {NodeResourcesFit: 97}
      - node: a0
        scores: {NodeResourcesFit: 96}
      - node: a1
        scores: {NodeResourcesFit: 96}
    profile: {schedulerName: bert, profile: berth, source: release berth in namespace berth-system}
    notes: []
    quota:
      team: null
      status: noQuota
      asks: {}
      overMax: false
      ahead: []
      reclaimsFrom: {}
      awaited: []
    workload: null
    warnings: []
  omitted: []
explain job/serve -n serving -f 436db24/reclaiming-job.yaml:
  namespace: serving
  name: serve-0
  node: null
  fitsOn: null
  devices: []
  message: 'Job serving/serve: 1 of 2 fit in one rack: 0/3 nodes are available: 1 Insufficient nvidia.com/gpu, 2 node(s) were outside the gang''s rack.'
  standstill: null
  holds: []
  nominees: []
  gang:
    title: Job serving/serve
    onNodes: 0
    minimum: 2
    short: false
    topologyKey: rack
    domains: []
  gangsAhead: []
  topology:
    key: rack
    required: true
    domains: [b]
    fit: 1
    tied: false
    labelled: true
  refusals: []
  rejections:
  - nodes: [b0]
    rules:
    - {plugin: NodeResourcesFit, message: Insufficient nvidia.com/gpu, detail: 'needs 4 nvidia.com/gpu, 0 free'}
  - nodes: [a0, a1]
    rules:
    - {plugin: GangTopology, message: node(s) were outside the gang's rack, detail: is outside the gang's rack=b}
  changes:
  - steps: [add a node like b0 in rack=b]
    node: b0
  victims:
  - {namespace: research, name: train-2, node: a1, wholeGang: Job research/train, reclaimed: true}
  - {namespace: research, name: train-1, node: a1, wholeGang: Job research/train, reclaimed: true}
  - {namespace: research, name: train-3, node: a0, wholeGang: Job research/train, reclaimed: true}
  - {namespace: research, name: train-0, node: a0, wholeGang: Job research/train, reclaimed: true}
  recorded: null
  recomputed: null
  profile: {schedulerName: berth, profile: berth, source: release berth in namespace berth-system}
  notes: []
  quota:
    team:
      namespace: serving
      quota: quota
      weight: 1.0
      share: 0.0
      resources:
        nvidia.com/gpu: {used: 0, min: 8, max: null}
      problems: []
    status: entitled
    asks: {nvidia.com/gpu: 8}
    overMax: false
    ahead: []
    reclaimsFrom:
      research: {nvidia.com/gpu: 4}
    awaited: []
  workload: {kind: Job, name: serve, replicas: 2, waiting: 0}
  warnings: []
simulate -f 436db24/reclaiming-job.yaml:
  pods:
  - namespace: serving
    name: serve-0
    node: a1
    message: ''
    devices: []
    overMax: false
  - namespace: serving
    name: serve-1
    node: a0
    message: ''
    devices: []
    overMax: false
  - namespace: default
    name: gated
    node: null
    message: 'waiting for scheduling gates: [example.com/hold]'
    devices: []
    overMax: false
  - namespace: default
    name: huge
    node: null
    message: '0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling.'
    devices: []
    overMax: false
  - namespace: default
    name: misspelt
    node: a1
    message: ''
    devices: []
    overMax: false
  - namespace: default
    name: without-device
    node: null
    message: '0/3 nodes are available: 3 cannot allocate all claims. still not schedulable, preemption: 0/3 nodes are available: 1 No preemption victims found for incoming pod, 2 Preemption is not helpful
      for scheduling.'
    devices: []
    overMax: false
  - namespace: research
    name: over-max
    node: b0
    message: ''
    devices: []
    overMax: false
  - namespace: serving
    name: short-0
    node: null
    message: '0/3 nodes are available: PodGroup serving/short: 2 of 3 members exist.'
    devices: []
    overMax: false
  - namespace: serving
    name: short-1
    node: null
    message: '0/3 nodes are available: PodGroup serving/short: 2 of 3 members exist.'
    devices: []
    overMax: false
  evicted:
  - {namespace: research, name: train-2, node: a1, wholeGang: Job research/train, reclaimed: true}
  - {namespace: research, name: train-1, node: a1, wholeGang: Job research/train, reclaimed: true}
  - {namespace: research, name: train-3, node: a0, wholeGang: Job research/train, reclaimed: true}
  - {namespace: research, name: train-0, node: a0, wholeGang: Job research/train, reclaimed: true}
  gangs:
  - title: Job serving/serve
    onNodes: 2
    minimum: 2
    short: false
    topologyKey: rack
    domains: [a]
    topology: null
    gangsAhead: []
  - title: PodGroup serving/short
    onNodes: 0
    minimum: 3
    short: false
    topologyKey: rack
    domains: []
    topology: null
    gangsAhead: []
  - title: Job research/train
    onNodes: 0
    minimum: 4
    short: false
    topologyKey: rack
    domains: []
    topology: null
    gangsAhead: []
  resources:
    cpu: {requested: 0, allocatable: 24000}
    memory: {requested: 0, allocatable: 51539607552}
    nvidia.com/gpu: {requested: 12, allocatable: 12}
    pods: {requested: 5, allocatable: 330}
  devices:
    gpu.example.com: {inUse: 1, total: 2}
  profiles:
  - {schedulerName: berth, profile: berth, source: release berth in namespace berth-system}
  - {schedulerName: bert, profile: default, source: built in}
  teams:
  - namespace: research
    quota: quota
    weight: 2.0
    share: 0.0
    resources:
      nvidia.com/gpu: {used: 4, min: 4, max: 10}
    problems: []
    usedBefore: {nvidia.com/gpu: 8}
    replaced: null
    placed: 1
    pending: 0
    overMax: 0
    reclaimed: 4
  - namespace: serving
    quota: quota
    weight: 1.0
    share: 0.0
    resources:
      nvidia.com/gpu: {used: 8, min: 8, max: null}
    problems: []
    usedBefore: {nvidia.com/gpu: 0}
    replaced: null
    placed: 2
    pending: 2
    overMax: 0
    reclaimed: 0
  warnings: []
  notes: ['Profile default lacks the plugin CapacityScheduling, so no ElasticQuota limits its pods.']
capacity over-max -n research:
  count: 0
  exhausted: true
  nodes: {}
  message: 'ElasticQuota research/quota has a max of 10 nvidia.com/gpu: 8 in use, and the pod needs 4'
  limits:
  - {message: 'ElasticQuota research/quota has a max of 10 nvidia.com/gpu: 8 in use, and the pod needs 4', nodes: 3}
  - {message: Insufficient nvidia.com/gpu, nodes: 2}
  devices:
    gpu.example.com: {inUse: 1, total: 2}
  profile: {schedulerName: berth, profile: berth, source: release berth in namespace berth-system}
  team:
    namespace: research
    quota: quota
    weight: 2.0
    share: 0.16666666666666666
    resources:
      nvidia.com/gpu: {used: 8, min: 4, max: 10}
    problems: []
  overMax: true
  warnings: []
  notes: []
