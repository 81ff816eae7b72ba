"""The simulated cluster of one run: the API server, its controllers and a Deployment of two replicas."""

import itertools
from functools import partial

from scheduler.simulation.api_server.registry import Registry
from scheduler.simulation.api_server.resources import LEASE
from scheduler.simulation.api_server.server import ApiServer
from scheduler.simulation.controllers.kubelet import Kubelet
from scheduler.simulation.controllers.replica_set import ReplicaSetController
from scheduler.simulation.network import Network
from tests.simulation.replica import ELECTION, Replica


class SimulatedCluster:
    def __init__(self, clock, rng):
        self.clock = clock
        self.registry = Registry(clock)
        self.store = self.registry.store
        self.network = Network(clock, ApiServer(self.registry))
        # Every replica that was started, oldest first.
        self.replicas = []
        self._rng = rng
        self._serial_numbers = itertools.count()
        self._is_shut_down = False
        Kubelet(self.registry, partial(rng.uniform, 0.05, 1.5))
        ReplicaSetController(self.registry, partial(rng.uniform, 0.01, 0.5))

    @property
    def running_replicas(self):
        return [replica for replica in self.replicas if not replica.task.done()]

    def find_leader(self):
        """Return the running replica that the Lease names, or None."""
        lease = self.store.get_objects(LEASE).get(f"{ELECTION.namespace}/{ELECTION.name}")
        holder = lease and lease["spec"]["holderIdentity"]
        return next((replica for replica in self.running_replicas if replica.name == holder), None)

    def start_replica(self, build_config):
        """When it exits, another is started within seconds."""
        if self._is_shut_down:
            return
        name = f"replica-{next(self._serial_numbers)}"
        replica = Replica(name, self.network, self.store, build_config, self._rng)
        self.replicas.append(replica)
        replica.task.add_done_callback(
            lambda _: self.clock.call_later(self._rng.uniform(0.1, 3), self.start_replica, build_config)
        )

    def shut_down(self):
        self._is_shut_down = True
        for replica in self.running_replicas:
            replica.kill()
        self.clock.advance(1)
        for replica in self.replicas:
            replica.loop.close()
