# Pods wait for room in order of priority, and never evict others.
apiVersion: berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: no-preemption
spec:
  plugins:
    postFilter:
      disabled:
        - name: DefaultPreemption
