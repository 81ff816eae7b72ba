"""A CEL selector. It is evaluated once for all the devices that agree in what it reads."""

import re
from collections.abc import Hashable
from typing import Any

from scheduler.plugins.devices import cel_functions
from scheduler.plugins.devices.slices import Device
from scheduler.plugins.devices.work_budget import WorkBudget

_MAX_ANSWERS = 4096
_QUOTED = r"""\[\s*['"]([-\w.]*)['"]\s*\]"""
# Each mention of the variable, with the one field that it reads if that is plain to see.
_MENTION = re.compile(
    rf"\bdevice\b(?:\.(driver|allowMultipleAllocations)\b|\.(attributes|capacity){_QUOTED}(?:\.\??(\w+)\b(?!\s*\()|{_QUOTED}))?"
)
_MACRO = re.compile(r"\b(?:all|exists|exists_one|existsOne|map|filter|transform\w+)\s*\(")
# The library stops an evaluation after this many turns of its loops.
_MAX_ITERATIONS = 10_000


class Selector:
    def __init__(self, expression: str) -> None:
        from scheduler.plugins.devices.cel import Program

        self._program: Program | str
        try:
            self._program = Program(expression)
        except ValueError as error:
            self._program = f"CEL compile error: {error}"
        mentions = _MENTION.findall(expression)
        # None if it may read anything. Devices usually differ in a serial number, which few selectors read.
        self._reads: list[tuple[bool, str]] | None = None
        if all(scalar or part for scalar, part, *_ in mentions):
            named = ((part == "capacity", f"{domain}/{a or b}") for _, part, domain, a, b in mentions if part)
            self._reads = list(dict.fromkeys(named))
        loops = min(len(_MACRO.findall(expression)), 4)
        self._cost = 50 + len(expression) // 10 + min(10**loops, _MAX_ITERATIONS)
        self._answers: dict[Hashable, bool | str] = {}

    def matches(self, device: Device, effort: WorkBudget) -> bool | str:
        """A string is the message of an error."""
        key = self._key(device)
        answer = self._answers.get(key)
        if answer is None:
            effort.spend(self._cost)
            if len(self._answers) >= _MAX_ANSWERS:
                self._answers.clear()
            answer = self._answers[key] = self._evaluate(device)
        return answer

    def _key(self, device: Device) -> Hashable:
        if self._reads is None:
            return device.id.driver, device.is_shared, device.attributes, device.capacity
        key: list[Hashable] = [device.id.driver, device.is_shared]
        for is_capacity, name in self._reads:
            values = device.capacity if is_capacity else device.attributes
            key.append(values.get(name) or values.get(device.bare(name)))
        return tuple(key)

    def _evaluate(self, device: Device) -> bool | str:
        if isinstance(self._program, str):
            return self._program
        try:
            variable = _variable(device)
        except ValueError as error:
            return f"CEL runtime error: {error}"
        answer = self._program.run(variable)
        return f"CEL runtime error: {answer}" if isinstance(answer, str) else answer


def _variable(device: Device) -> dict[str, Any]:
    driver = device.id.driver
    variable: dict[str, Any] = {"driver": driver, "attributes": {}, "capacity": {}}
    variable["allowMultipleAllocations"] = device.is_shared

    def put(part: str, published: str, value: object) -> None:
        domain, _, name = published.rpartition("/")
        variable[part].setdefault(domain or driver, {})[name] = value

    for name, (kind, value) in device.attributes.items():
        put("attributes", name, cel_functions.semver(str(value)) if kind == "version" else value)
    for name, capacity in device.capacity.items():
        put("capacity", name, cel_functions.quantity(capacity.value))
    return variable
