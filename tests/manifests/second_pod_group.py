"""`berth`, with one more family's worth of code: a kind that is also named PodGroup, and a plugin to read it.

Run it as a script. The list of kinds is fixed on import, so the row has to be there first.
"""

import sys

from scheduler.cli import main
from scheduler.framework.family import Family
from scheduler.framework.interface import PreEnqueue, Reject
from scheduler.framework.spec import Spec
from scheduler.model.changes import new_change
from scheduler.model.kind import Kind, Served, keep
from scheduler.model.meta import WireObject
from scheduler.model.values import Value, Wire
from scheduler.plugins import devices


class Team(Value, frozen=True):
    key: str
    queue: str


class WireSpec(Wire):
    queue: str


class WireTeam(WireObject):
    spec: WireSpec


TEAM = Kind(
    "teams.example.com/v1",
    "PodGroup",
    "podgroups",
    True,
    wire=WireTeam,
    convert=lambda wire: Team(wire.metadata.key, wire.spec.queue),
    model=Team,
    wakes=new_change("Team"),
    needed_by=lambda pod: "team" in pod.labels,
    snapshot=keep(spec=keep("queue")),
    annotations=("teams.example.com/",),
    schema={"spec": {"queue": "str", "password": "str"}},
)


class Teams(PreEnqueue):
    """Holds every pod, with a message that shows what reached the store."""

    spec = Spec("Teams", wakes_on=TEAM.wakes)

    def pre_enqueue(self, pod, cluster):
        if TEAM.key not in cluster.objects.all(Served):
            return Reject("not served")
        return Reject(f"queues: {[team.queue for team in cluster.objects.all(Team).values()]}")


if __name__ == "__main__":
    # Joining a family that is on the list has the same effect as a new line in the list.
    devices.FAMILY = Family((*devices.FAMILY.plugins, Teams), (*devices.FAMILY.kinds, TEAM))
    sys.exit(main())
