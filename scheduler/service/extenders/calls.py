"""The extender protocol: upstream's JSON, over HTTP."""

from collections.abc import Iterable, Mapping
from typing import Any

import aiohttp
import msgspec
from msgspec import Raw

from scheduler.framework.extender import Candidate, Extender, Failure
from scheduler.kube.client import JSON, USER_AGENT
from scheduler.model.kind import Object
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo
from scheduler.service.replies import read_capped

_MAX_REPLY_BYTES = 256 * 2**20
_MAX_MESSAGE = 1000


class CallFailed(Exception):
    def __init__(self, extender: Extender, verb: str, problem: str, *, settled: bool = True) -> None:
        super().__init__(f"extender {extender.name}/{verb}: {problem[:_MAX_MESSAGE]}")
        # False if the extender may still be acting on the request.
        self.settled = settled


class Originals:
    """Extenders get whole objects, which the cache does not keep. Only those that may be sent are held."""

    def __init__(self, extenders: tuple[Extender, ...]) -> None:
        self.extenders = extenders
        whole = [extender for extender in extenders if not extender.node_cache_capable]
        self._keeps_nodes = any(extender.filter_verb or extender.prioritize_verb for extender in whole)
        self._keeps_placed = any(extender.preempt_verb for extender in whole)
        self.pods: dict[str, Raw] = {}
        self.nodes: dict[str, Raw] = {}

    def tap(self, obj: Object, raw: bytes | None) -> None:
        if isinstance(obj, NodeInfo):
            held = self.nodes
            key = obj.name
            is_needed = self._keeps_nodes
        else:
            assert isinstance(obj, PodInfo)
            held = self.pods
            key = obj.uid
            is_needed = self._keeps_placed or (
                not obj.node_name and any(e.cares_about(obj) for e in self.extenders)
            )
        if raw is None or not is_needed:
            held.pop(key, None)
            return
        # As upstream's informers hold them.
        parts = msgspec.json.decode(raw, type=dict[str, Raw])
        fields = {k: v for k, v in parts.items() if k not in ("kind", "apiVersion")}
        held[key] = Raw(msgspec.json.encode(fields))


def _field(obj: Any, name: str, kind: type) -> Any:
    """Go reads JSON keys whatever their case, and null as the zero value."""
    if obj is not None and not isinstance(obj, dict):
        raise ValueError(f"expected an object with {name}")
    value = next((value for key, value in (obj or {}).items() if key.lower() == name.lower()), None)
    if value is not None and type(value) is not kind:
        raise ValueError(f"{name} has the wrong type")
    return value


class Calls:
    """Each method raises CallFailed."""

    def __init__(self, originals: Originals) -> None:
        self._originals = originals
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": JSON, "User-Agent": USER_AGENT},
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def filter(
        self, extender: Extender, pod: Raw, nodes: list[str]
    ) -> tuple[list[str], dict[str, Failure]]:
        verb = extender.filter_verb
        reply = await self._post(extender, verb, self._node_arguments(extender, pod, nodes))
        try:
            if error := _field(reply, "Error", str):
                raise CallFailed(extender, verb, error)
            names = _field(reply, "NodeNames", list) if extender.node_cache_capable else None
            if names is None:
                items = _field(_field(reply, "Nodes", dict), "items", list) or ()
                names = [_field(_field(item, "metadata", dict), "name", str) for item in items]
            if strangers := set(names).difference(nodes):
                raise ValueError(f"it allows node {strangers.pop()!r}, which was not offered")
            failures = {
                node: Failure(str(message)[:_MAX_MESSAGE], resolvable)
                for key, resolvable in (("FailedNodes", True), ("FailedAndUnresolvableNodes", False))
                for node, message in (_field(reply, key, dict) or {}).items()
            }
        except (ValueError, TypeError) as error:
            raise CallFailed(extender, verb, f"the reply makes no sense: {error}") from None
        return list(dict.fromkeys(names)), failures

    async def prioritize(self, extender: Extender, pod: Raw, nodes: list[str]) -> list[tuple[str, int]]:
        verb = extender.prioritize_verb
        reply = await self._post(extender, verb, self._node_arguments(extender, pod, nodes))
        try:
            scores = [(_field(item, "Host", str), _field(item, "Score", int) or 0) for item in reply or ()]
            if any(abs(score) >= 2**31 for _, score in scores):
                raise ValueError("a score is far outside 0..10")
        except (ValueError, TypeError) as error:
            raise CallFailed(extender, verb, f"the reply makes no sense: {error}") from None
        return scores

    async def preempt(
        self, extender: Extender, pod: Raw, offered: Mapping[str, Candidate]
    ) -> dict[str, Candidate]:
        verb = extender.preempt_verb
        slim = extender.node_cache_capable
        victims = {
            node: {
                "Pods": [{"UID": uid} for uid in uids] if slim else _present(self._originals.pods, uids),
                "NumPDBViolations": violations,
            }
            for node, (uids, violations) in offered.items()
        }
        arguments = {
            "NodeNameToVictims": None if slim else victims,
            "NodeNameToMetaVictims": victims if slim else None,
        }
        reply = await self._post(extender, verb, {"Pod": pod, **arguments})
        try:
            return {
                node: Candidate(
                    tuple(_field(victim, "UID", str) for victim in _field(chosen, "Pods", list) or ()),
                    _field(chosen, "NumPDBViolations", int) or 0,
                )
                for node, chosen in (_field(reply, "NodeNameToMetaVictims", dict) or {}).items()
            }
        except ValueError as error:
            raise CallFailed(extender, verb, f"the reply makes no sense: {error}") from None

    async def bind(self, extender: Extender, pod: PodInfo, node: str) -> None:
        arguments = {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": node}
        reply = await self._post(extender, extender.bind_verb, arguments)
        try:
            error = _field(reply, "Error", str)
        except ValueError as problem:
            raise CallFailed(
                extender, extender.bind_verb, f"the reply makes no sense: {problem}", settled=False
            ) from None
        if error:
            raise CallFailed(extender, extender.bind_verb, error)

    def _node_arguments(self, extender: Extender, pod: Raw, nodes: list[str]) -> dict[str, Any]:
        if extender.node_cache_capable:
            return {"Pod": pod, "Nodes": None, "NodeNames": nodes}
        return {
            "Pod": pod,
            "Nodes": {"metadata": {}, "items": _present(self._originals.nodes, nodes)},
            "NodeNames": None,
        }

    async def _post(self, extender: Extender, verb: str, arguments: dict[str, Any]) -> Any:
        try:
            async with self._session.post(
                f"{extender.url_prefix}/{verb}",
                data=msgspec.json.encode(arguments),
                ssl=extender.tls.context if extender.tls else True,
                server_hostname=(extender.tls and extender.tls_server_name) or None,
                timeout=aiohttp.ClientTimeout(total=extender.timeout, ceil_threshold=float("inf")),
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    raise CallFailed(
                        extender, verb, f"answered HTTP {response.status}", settled=response.status < 500
                    )
                body = await read_capped(response, _MAX_REPLY_BYTES)
            if body is None:
                raise CallFailed(extender, verb, "the reply is too long", settled=False)
            return msgspec.json.decode(body)
        except aiohttp.ClientConnectorError as error:
            raise CallFailed(extender, verb, f"cannot connect: {error.os_error}") from None
        except TimeoutError:
            problem = f"no answer within {extender.timeout:g}s"
        except (aiohttp.ClientError, OSError) as error:
            problem = f"the connection failed: {type(error).__name__}"
        except (ValueError, RecursionError) as error:
            problem = f"the reply is not JSON: {error}"
        raise CallFailed(extender, verb, problem, settled=False)


def _present(held: Mapping[str, Raw], keys: Iterable[str]) -> list[Raw]:
    return [held[key] for key in keys if key in held]
