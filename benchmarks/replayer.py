"""Plays training jobs through the engine on a simulated clock.

The traces are those of microsoft/elasticflow-traces, published with "ElasticFlow" (ASPLOS 2023). They name no
nodes or priorities, so a replay assumes nodes of 8 GPUs and one priority, and makes a job of over 8 GPUs a
gang of pods of 8. An evicted job ends at once, is submitted again, and starts from the beginning.
"""

import csv
import heapq
import math
from collections import Counter
from typing import NamedTuple
from unittest import mock

from msgspec.structs import replace

from scheduler.engine.effects import BindPod, EvictVictims
from scheduler.engine.engine import Engine
from scheduler.engine.requeue import evaluator
from scheduler.model.kind import Served
from scheduler.plugins.families import STORED
from scheduler.plugins.gangs.kinds import POD_GROUP
from tests.support import make_node, make_pod
from tests.support.engine import configure, edited, with_args
from tests.support.gangs import LABEL, make_group
from tests.support.in_process import parse_object

GPU, GPUS_PER_NODE, HOUR = "nvidia.com/gpu", 8, 3600
_TICK_SECONDS = 300
_PACKING = {"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": GPU}]}}


class Job(NamedTuple):
    submitted: int
    duration: int
    gpus: int
    namespace: str = "default"
    # Its activeDeadlineSeconds.
    deadline: int | None = None


class Run(NamedTuple):
    job: Job
    start: float
    end: float
    was_evicted: bool


def read_trace(path, namespace="default"):
    with path.open() as file:
        columns = "submission_time", "duration", "num_gpu"
        return sorted(Job(*(int(row[name]) for name in columns), namespace) for row in csv.DictReader(file))


def profile(save_after):
    return with_args(NodeResourcesFit=_PACKING, Coscheduling={"saveRoomAfterSeconds": save_after})


class Replay:
    def __init__(self, jobs, nodes, profile, *objects, seed=0):
        self.runs = []
        self.now = 0.0
        # GPU seconds that were idle while some job waited.
        self.idle = 0.0
        self._engine = Engine(configure(profile).profiles, STORED, seed=seed)
        self._engine.upsert(Served(POD_GROUP.key), 0)
        for obj in (*(make_node(f"n{i}", resources={GPU: GPUS_PER_NODE}) for i in range(nodes)), *objects):
            self._engine.upsert(parse_object(obj), 0)
        self._jobs, self._gpus = jobs, nodes * GPUS_PER_NODE
        # By job: its PodGroup and its pods until it ends, and its start while it runs.
        self._groups, self._pods, self._starts = {}, {}, {}
        self._ends, self._used = [], Counter()

    def play(self):
        # Retrying every waiting pod each five minutes, for two months, would take hours and place none.
        with mock.patch.object(evaluator, "_MAX_UNSCHEDULABLE_SECONDS", math.inf):
            submitted = 0
            while submitted < len(self._jobs) or self._pods:
                submitted = self._advance(submitted)
        return self

    def _advance(self, submitted):
        waiting = len(self._pods) > len(self._starts)
        then = min(
            self._jobs[submitted].submitted if submitted < len(self._jobs) else math.inf,
            self._ends[0][0] if self._ends else math.inf,
            self.now + _TICK_SECONDS if waiting else math.inf,
        )
        assert self._ends or not waiting or submitted < len(self._jobs) or then < 10**9, "a job is lost"
        self.idle += waiting * (self._gpus - self._used.total()) * (then - self.now)
        self.now = then
        while self._ends and self._ends[0][0] <= then:
            _, number, start = heapq.heappop(self._ends)
            if self._starts.get(number) == start:
                self._stop(number, was_evicted=False)
        while submitted < len(self._jobs) and self._jobs[submitted].submitted <= then:
            self._submit(submitted)
            submitted += 1
        self._schedule()
        return submitted

    def _submit(self, number):
        job, name = self._jobs[number], f"{number}"
        size = math.ceil(job.gpus / GPUS_PER_NODE)
        if size > 1 and number not in self._groups:
            group = edited(make_group(name, size), metadata={"namespace": job.namespace})
            self._groups[number] = parse_object(group)
            self._engine.upsert(self._groups[number], self.now)
        fields = {
            "namespace": job.namespace,
            "requests": {GPU: min(job.gpus, GPUS_PER_NODE)},
            "labels": {LABEL: name} if size > 1 else {},
            "activeDeadlineSeconds": job.deadline,
        }
        self._pods[number] = [parse_object(make_pod(f"{name}-{i}", **fields)) for i in range(size)]
        for pod in self._pods[number]:
            self._engine.upsert(pod, self.now)

    def _stop(self, number, *, was_evicted):
        self.runs.append(Run(self._jobs[number], self._starts.pop(number), self.now, was_evicted))
        for pod in reversed(self._pods.pop(number)):
            self._used[self._engine.cluster.pods[pod.uid].node_name] -= pod.requests[GPU]
            self._engine.delete(pod, self.now)
        if was_evicted:
            self._submit(number)
        elif number in self._groups:
            self._engine.delete(self._groups.pop(number), self.now)

    def _schedule(self):
        self._engine.tick(self.now)
        while self._engine.schedule_one(self.now):
            victims = {}
            for effect in self._engine.take_effects():
                if isinstance(effect, BindPod):
                    self._start(effect.pod, effect.node)
                elif isinstance(effect, EvictVictims):
                    victims |= dict.fromkeys(map(_number, effect.victims))
            for number in victims:
                self._stop(number, was_evicted=True)

    def _start(self, pod, node):
        self._engine.upsert(replace(pod, node_name=node, start_time=self.now), self.now)
        self._used[node] += pod.requests[GPU]
        assert self._used[node] <= GPUS_PER_NODE
        if (number := _number(pod)) not in self._starts:
            self._starts[number] = self.now
            heapq.heappush(self._ends, (self.now + self._jobs[number].duration, number, self.now))


def _number(pod):
    return int(pod.name.partition("-")[0])
