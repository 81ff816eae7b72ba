explain web-0 -f scenarios/ties.yaml --seed 1: |
  Pod default/web-0 has no node yet. It would fit on n6.
  Profile: default (built in), for schedulerName berth

  How the nodes score now
    6 of 6 nodes fit. 6 tie for the best score, and ties break at random.
    PLUGIN                            n6   n1   n2
    NodeResourcesFit                  84   84   84
    PodTopologySpread                200  200  200
    NodeResourcesBalancedAllocation   90   90   90
    total                            374  374  374
explain nowhere -f scenarios/spread.yaml --seed 1: |
  Pod default/nowhere is Pending: it fits none of the 6 nodes.
  Profile: default (built in), for schedulerName berth

  Why not
    1 node: b2
      - needs topology.kubernetes.io/zone=c, has b
    2 nodes: a1, a2
      - needs topology.kubernetes.io/zone=c, has a
      - no pod with app=db is in zone a
    1 node: c2
      - has the taint gpu=yes:NoSchedule
      - no pod with app=db is in zone c
    1 node: b1
      - needs topology.kubernetes.io/zone=c, has b
      - needs 1 CPU, 250m free
    1 node: c1
      - needs 1 CPU, 0 free
      - no pod with app=db is in zone c

  Nearest misses
    b2  needs topology.kubernetes.io/zone=c, has b
    a1  needs topology.kubernetes.io/zone=c, has a; no pod with app=db is in zone
        a
    a2  needs topology.kubernetes.io/zone=c, has a; no pod with app=db is in zone
        a

  It would fit if you
    - drop topology.kubernetes.io/zone=c from the nodeSelector (on b2)
    - tolerate gpu=yes:NoSchedule, and make the pod affinity preferred, not
      required (on c2)

  Preemption
    No pod has a priority below this one's 0.

  Notes
    - Pods in the files that were placed before it: 14.
explain urgent -f scenarios/preemption.yaml --seed 1: |
  Pod default/urgent is Pending: it fits none of the 3 nodes.
  Profile: default (built in), for schedulerName berth

  Why not
    3 nodes: n1, n2, n3
      - needs 3 CPU, 0 free

  Nearest misses
    n1  needs 3 CPU, 0 free
    n2  needs 3 CPU, 0 free
    n3  needs 3 CPU, 0 free

  It would fit if you
    - add a node like n1

  Preemption
    Would evict from n3: default/plain-0 (priority 10)
explain huge -f scenarios/preemption.yaml --seed 1: |
  Pod default/huge is Pending: it fits none of the 3 nodes.
  Profile: default (built in), for schedulerName berth

  Why not
    3 nodes: n1, n2, n3
      - needs 6 CPU, 0 free

  Nearest misses
    n1  needs 6 CPU, 0 free
    n2  needs 6 CPU, 0 free
    n3  needs 6 CPU, 0 free

  No small change makes it fit.

  Preemption
    Evicting pods of lower priority would not do: 3 Preemption is not helpful for
    scheduling.

  Notes
    - Pods in the files that were placed before it: 3.
explain big -f scenarios/volumes.yaml --seed 1: |
  Pod default/big has no node yet. It would fit on n2.
  Profile: default (built in), for schedulerName berth

  How the nodes score now
    1 of 4 nodes fit. There was no choice but n2.
explain fits-0 -f scenarios/gangs.yaml --seed 1: |
  Pod default/fits-0 has no node yet. It would fit on n1.
  Profile: default (built in), for schedulerName berth
  Gang: PodGroup default/fits: all 3 that must be placed together fit.
explain large-0 -f scenarios/gangs.yaml --seed 1: |
  Pod default/large-0 is Pending: it cannot start without its gang.
  Profile: default (built in), for schedulerName berth
  Gang: PodGroup default/large: 1 of 4 fit.

  Why the next member, default/large-1, does not fit
    3 nodes: n2, n3, n1
      - needs 3 CPU, 2 free (n2; others vary)

  Nearest misses
    n2  needs 3 CPU, 2 free
    n3  needs 3 CPU, 2 free
    n1  needs 3 CPU, 0 free

  It would fit if you
    - add 3 nodes like n2

  Preemption
    No pod has a priority below this one's 0.

  Notes
    - Pods in the files that were placed before it: 5.
explain short-0 -f scenarios/gangs.yaml --seed 1: |
  Pod default/short-0 is Pending: it cannot start without its gang.
  Profile: default (built in), for schedulerName berth
  Gang: PodGroup default/short: 1 of 2 members exist.

  Notes
    - Pods in the files that were placed before it: 5.
explain train-0 -f scenarios/gang-preemption.yaml --seed 1: |
  Pod default/train-0 is Pending: it cannot start without its gang.
  Profile: default (built in), for schedulerName berth
  Gang: PodGroup default/train: 0 of 2 fit.

  Why the next member, default/train-0, does not fit
    3 nodes: n1, n2, n3
      - needs 3 CPU, 1 free (n1; others vary)

  Nearest misses
    n1  needs 3 CPU, 1 free
    n2  needs 3 CPU, 0 free
    n3  needs 3 CPU, 0 free

  It would fit if you
    - add 2 nodes like n1

  Preemption
    Would evict from n1: default/low-0 (priority 1)
    Would evict from n2: default/low-2 (priority 3), default/low-1 (priority 2)
