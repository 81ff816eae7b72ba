"""The dependencies of a `Service` that a simulation replaces. The defaults are those of `berth run`."""

from dataclasses import dataclass, field

import aiohttp

from scheduler.controller.operator import Operator, OperatorFactory
from scheduler.kube.lease import generate_identity


@dataclass(frozen=True, slots=True, kw_only=True)
class Environment:
    # Opens the Client's connections; None selects TCP. The Writer's are opened by the event loop.
    connector: aiohttp.BaseConnector | None = None
    create_operator: OperatorFactory = Operator
    # The replica's holderIdentity in the Lease.
    identity: str = field(default_factory=generate_identity)
    # Seeds the engine's tie-breaking; None takes a seed from the operating system.
    engine_seed: int | None = None
