"""Faults in watches and processes. Each takes the `Simulation`, and returns whether it found a target."""

import math

from scheduler.model.kinds import NODE, POD
from scheduler.plugins.gangs.kinds import POD_GROUP


def select_watches(simulation):
    """Return the connections that watch a random group of resources, for one replica or for both."""
    rng, cluster = simulation.rng, simulation.cluster
    resources = rng.choice([(POD,), (POD,), (POD, NODE), (POD, NODE, POD_GROUP), (POD_GROUP,)])
    hosts = [replica.host for replica in cluster.running_replicas if rng.random() < 0.75]
    return [
        connection
        for connection in cluster.network.connections
        if connection.watch and connection.watch.resource in resources and connection.host in hosts
    ]


def delay_connection(connection, latency_seconds, end_time):
    connection.latency_seconds = latency_seconds
    clock = connection.host.network.clock
    clock.call_at(end_time, setattr, connection, "latency_seconds", connection.host.latency_seconds)


def reset_watches(simulation):
    connections = select_watches(simulation)
    for connection in connections:
        connection.reset()
    return bool(connections)


def truncate_watches(simulation):
    """They end in the middle of an event."""
    connections = select_watches(simulation)
    for connection in connections:
        connection.watch.stop()
        connection.send_chunk(b'{"type":"MODIFIED","object":{"metad')
        connection.send_chunk(b"")
    return bool(connections)


def expire_watches(simulation):
    """After a compaction, they get 410 Gone."""
    simulation.cluster.store.compact_history()
    connections = select_watches(simulation)
    for connection in connections:
        connection.watch.expire()
    return bool(connections)


def stall_watches(simulation):
    """The connections stay open, and deliver nothing more."""
    connections = select_watches(simulation)
    for connection in connections:
        connection.latency_seconds = math.inf
    return bool(connections)


def delay_watches(simulation):
    """Events arrive in order, but late, for some seconds."""
    rng, connections = simulation.rng, select_watches(simulation)
    for connection in connections:
        end_time = simulation.clock.now + rng.uniform(1, 8)
        delay_connection(connection, rng.choice([0.1, 1, 3]) * rng.random(), end_time)
    return bool(connections)


def refuse_lists(simulation):
    """Watches are reset, and lists and watches of their resources get 503 for some seconds."""
    connections, end_time = select_watches(simulation), simulation.clock.now + simulation.rng.uniform(0.5, 5)
    for connection in connections:
        simulation.unavailable_until[connection.watch.resource.path] = end_time
        connection.reset()
    return bool(connections)


def restart_api_server(simulation):
    """Every connection is reset, and the watch cache loses its history."""
    simulation.cluster.store.compact_history()
    for connection in list(simulation.cluster.network.connections):
        connection.reset()
    return True


def terminate_leader(simulation):
    if leader := simulation.cluster.find_leader():
        leader.terminate()
    return bool(leader)


def kill_leader(simulation):
    if leader := simulation.cluster.find_leader():
        leader.kill()
    return bool(leader)


def freeze_leader(simulation):
    """For less or more than the Lease's duration."""
    if leader := simulation.cluster.find_leader():
        leader.loop.suspend()
        simulation.clock.call_later(simulation.rng.uniform(0.5, 12), leader.loop.resume)
    return bool(leader)


def disconnect_leader(simulation):
    """Its requests are lost for less or more than the Lease's duration."""

    def reconnect():
        leader.host.is_connected = not leader.is_killed

    if leader := simulation.cluster.find_leader():
        leader.host.is_connected = False
        simulation.clock.call_later(simulation.rng.uniform(0.5, 12), reconnect)
    return bool(leader)


# By fault: its relative frequency.
CLUSTER_FAULTS = {
    reset_watches: 2,
    truncate_watches: 1,
    expire_watches: 2,
    stall_watches: 1,
    delay_watches: 3,
    refuse_lists: 2,
    restart_api_server: 1,
    terminate_leader: 2,
    kill_leader: 2,
    freeze_leader: 1,
    disconnect_leader: 1,
}
