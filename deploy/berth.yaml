# Generated from charts/berth by `make manifests`.
apiVersion: v1
kind: Namespace
metadata:
  name: berth-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: berth.never-preempts
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
  annotations:
    argocd.argoproj.io/sync-options: PruneLast=true
value: 1000000000
preemptionPolicy: Never
description: For Berth's own pods.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: berth-system
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: berth
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: berth-system
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: berth-system
  name: berth-metrics-reader
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - ''
  resources:
  - nodes
  - pods
  - namespaces
  - services
  - replicationcontrollers
  - persistentvolumes
  - persistentvolumeclaims
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - replicasets
  - statefulsets
  verbs:
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  - csinodes
  - csidrivers
  - csistoragecapacities
  - volumeattachments
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods/binding
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - pods/status
  - persistentvolumes
  - persistentvolumeclaims
  verbs:
  - patch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - get
  - patch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - get
  - delete
- apiGroups:
  - scheduling.x-k8s.io
  resources:
  - podgroups
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.x-k8s.io
  resources:
  - podgroups/status
  verbs:
  - patch
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - podgroups
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  - resourceslices
  - devicetaintrules
  verbs:
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaims
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaims/status
  - resourceclaims/binding
  verbs:
  - update
  - patch
- apiGroups:
  - berth.dev
  resources:
  - schedulerprofiles
  verbs:
  - list
  - watch
- apiGroups:
  - berth.dev
  resources:
  - schedulerprofiles/status
  verbs:
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-metrics-reader
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
rules:
- nonResourceURLs:
  - /metrics
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth
subjects:
- kind: ServiceAccount
  name: berth
  namespace: berth-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-auth-delegator
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:auth-delegator
subjects:
- kind: ServiceAccount
  name: berth
  namespace: berth-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-metrics-reader
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth-metrics-reader
subjects:
- kind: ServiceAccount
  name: berth-metrics-reader
  namespace: berth-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: berth-system
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  resourceNames:
  - berth
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: berth-system
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth
subjects:
- kind: ServiceAccount
  name: berth
  namespace: berth-system
---
apiVersion: v1
kind: Service
metadata:
  namespace: berth-system
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
  - name: metrics
    port: 10251
    targetPort: metrics
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: berth-system
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: berth
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: berth
        app.kubernetes.io/name: berth
        app.kubernetes.io/version: 0.2.0
    spec:
      serviceAccountName: berth
      priorityClassName: berth.never-preempts
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: DoNotSchedule
        maxSkew: 1
        nodeTaintsPolicy: Honor
        matchLabelKeys:
        - pod-template-hash
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: berth
            app.kubernetes.io/instance: berth
      - topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
        maxSkew: 1
        nodeTaintsPolicy: Honor
        matchLabelKeys:
        - pod-template-hash
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: berth
            app.kubernetes.io/instance: berth
      containers:
      - name: berth
        image: berth:0.2.0
        imagePullPolicy: IfNotPresent
        args:
        - run
        - --config=/etc/berth/config.yaml
        - --release=berth
        - --bind-address=0.0.0.0
        - --port=10251
        - --metrics-secure=true
        - --log-level=info
        - --log-format=json
        env:
        - name: TMPDIR
          value: /dev/shm
        ports:
        - name: metrics
          containerPort: 10251
        startupProbe:
          httpGet:
            path: /livez
            port: metrics
            scheme: HTTPS
          failureThreshold: 60
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet:
            path: /livez
            port: metrics
            scheme: HTTPS
          periodSeconds: 10
          timeoutSeconds: 5
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
            scheme: HTTPS
          periodSeconds: 5
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          requests:
            cpu: 250m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - name: config
          mountPath: /etc/berth
          readOnly: true
      volumes:
      - name: config
        configMap:
          name: berth-config
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - nodes
      - nodes/status
      operations:
      - UPDATE
  matchConditions:
  - name: is-service-account
    expression: request.userInfo.username == "system:serviceaccount:berth-system:berth"
  variables:
  - name: updated
    expression: dyn(object)
  - name: stored
    expression: dyn(oldObject)
  - name: updatedTaints
    expression: variables.updated.spec.?taints.orValue([])
  - name: storedTaints
    expression: variables.stored.spec.?taints.orValue([])
  - name: fenceKey
    expression: '"status-taint.cluster-autoscaler.kubernetes.io/berth-fence"'
  validations:
  - expression: variables.updatedTaints.filter(taint, taint.key != variables.fenceKey || taint.effect != "NoSchedule")
      == variables.storedTaints.filter(taint, taint.key != variables.fenceKey || taint.effect != "NoSchedule")
    message: Berth may change no taint except status-taint.cluster-autoscaler.kubernetes.io/berth-fence:NoSchedule
  - expression: '[variables.updated.metadata, variables.stored.metadata].all(fields, fields.all(field, field ==
      "managedFields" || variables.updated.metadata[?field] == variables.stored.metadata[?field]))'
    message: Berth may not change a node's metadata
  - expression: '[variables.updated.spec, variables.stored.spec].all(fields, fields.all(field, field == "taints"
      || variables.updated.spec[?field] == variables.stored.spec[?field]))'
    message: Berth may not change a node's spec, except for the fence taint
  - expression: variables.updated.?status == variables.stored.?status
    message: Berth may not change a node's status
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: berth
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: berth
  validationActions:
  - Deny
