"""Drives an engine as the service does, with no API server, and times each call in CPU seconds."""

import gc
import json
import subprocess
import sys
import time
from collections import Counter

import msgspec

from benchmarks.observe import BenchError
from scheduler.config.load import load_config
from scheduler.engine.effects import BindPod
from scheduler.engine.engine import Engine
from scheduler.plugins.families import STORED
from tests.support.in_process import parse_object

_TICK_SECONDS = 0.1
_MAX_IDLE_TICKS = 600


def in_own_process(module, *arguments):
    """What the module prints as JSON. Memory, and caches that fill on first use, are then the case's own."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(f"the engine failed: {done.stderr.strip()}")
    return json.loads(done.stdout)


class Driver:
    """It starts at rest, with the objects in it. `longest` and `total` count from then."""

    def __init__(self, objects):
        self._engine = Engine(load_config().profiles, STORED, seed=0)
        self._now = self.longest = self.total = 0.0
        # By type, the effects that `run_until` has not yet counted.
        self._effects = Counter()
        self.wait(0)
        for obj in objects:
            self._engine.upsert(parse_object(obj), self._now)
        self._drain()
        gc.collect()
        gc.freeze()  # as `berth run` does once it has synced
        self._effects.clear()
        self.longest = self.total = 0.0

    def put(self, obj):
        self._timed(lambda _: self._engine.upsert(parse_object(obj), self._now))

    def wait(self, seconds):
        self._now += seconds
        self._timed(lambda _: self._engine.tick(self._now))

    def run_until(self, effect_type, count=1):
        """Take steps until the engine has asked for so many of these effects, and has nothing more to do."""
        for _ in range(_MAX_IDLE_TICKS):
            self._drain()
            if self._effects[effect_type] >= count:
                self._effects.clear()
                return
            self.wait(_TICK_SECONDS)
        got = {kind.__name__: number for kind, number in self._effects.items()}
        raise BenchError(f"expected {count:,} of {effect_type.__name__}, and got {got}")

    def _drain(self):
        more = True
        while more:
            more = self._timed(lambda elapsed: self._engine.schedule_one(self._now, None, elapsed))
            for effect in self._engine.take_effects():
                self._effects[type(effect)] += 1
                if isinstance(effect, BindPod):
                    self._confirm(msgspec.structs.replace(effect.pod, node_name=effect.node))

    def _confirm(self, pod):
        self._timed(lambda _: self._engine.upsert(pod, self._now))

    def _timed(self, call):
        began = time.process_time()

        def elapsed():
            return time.process_time() - began

        result = call(elapsed)
        took = elapsed()
        self._now += took
        self.total += took
        self.longest = max(self.longest, took)
        return result
