"""Faults in single requests. For each class of request, a seed chooses a rate and a few faults."""

from functools import partial

from scheduler.simulation.api_server.errors import StatusError
from scheduler.simulation.api_server.messages import Response
from tests.simulation.replica import ELECTION

# docs/high-availability.md: a write that is delayed for longer can land after a takeover.
MAX_WRITE_DELAY_SECONDS = ELECTION.lease_duration - ELECTION.renew_deadline - 0.5
# By class of request: the fault rates from which a seed chooses.
_RATES = {
    "binding": [0.2, 0.4, 0.6],
    "status": [0, 0.5, 0.9],
    "eviction": [0, 0.2, 0.6],
    "lease": [0, 0, 0.2],
    "read": [0, 0, 0.1],
    "other": [0, 0, 0.01],
}


def classify_request(request):
    if "/leases" in request.path:
        return "lease"
    if request.path.endswith("/binding"):
        return "binding"
    if request.method == "DELETE" or request.path.endswith("/eviction"):
        return "eviction"
    if request.method == "GET":
        return "read"
    return "status" if request.path.endswith("/status") else "other"


class RequestFaults:
    """`execute` applies an exchange's request, given the time at which it was received."""

    def __init__(self, clock, rng, execute, record_fault):
        self._clock = clock
        self._rng = rng
        self._execute = execute
        self._record_fault = record_fault
        self._rates = {name: rng.choice(rates) for name, rates in _RATES.items()}
        # A race needs the same few faults again and again, and a mix of all would seldom give them.
        self._faults = {name: rng.sample(REQUEST_FAULTS, rng.choice([1, 1, 2, 4])) for name in _RATES}

    def handle_exchange(self, exchange):
        execute = partial(self._execute, exchange, self._clock.now)
        request_class = classify_request(exchange.request)
        if self._rng.random() < self._rates[request_class]:
            fault = self._rng.choice(self._faults[request_class])
            self._record_fault(fault.__name__, exchange.request.user, exchange.request.path)
            fault(self, exchange, execute)
        else:
            exchange.connection.send_response(execute())

    def reject_request(self, exchange, execute):
        """The server answers with an error and applies nothing."""
        codes = [429, 500, 503]
        if classify_request(exchange.request) == "binding":
            codes += [403, 403, 409]
        send_error(exchange, self._rng.choice(codes))

    def lose_request(self, exchange, execute):
        self._fail_exchange(exchange)

    def lose_reply(self, exchange, execute):
        execute()
        self._fail_exchange(exchange)

    def delay_reply(self, exchange, execute):
        self._clock.call_later(self._choose_delay(exchange), exchange.connection.send_response, execute())

    def delay_request(self, exchange, execute):
        self._clock.call_later(
            self._choose_delay(exchange), lambda: exchange.connection.send_response(execute())
        )

    def repeat_request(self, exchange, execute):
        """A proxy sends the request twice, and returns the second reply."""
        execute()
        exchange.connection.send_response(execute())

    def apply_after_error(self, exchange, execute):
        self._clock.call_later(self._choose_delay(exchange), execute)
        self._fail_exchange(exchange)

    def apply_after_conflict(self, exchange, execute):
        """The API server reports an error of etcd's during a Binding as a conflict."""
        self._clock.call_later(self._choose_delay(exchange), execute)
        send_error(exchange, 409 if classify_request(exchange.request) == "binding" else 500)

    def _fail_exchange(self, exchange):
        """Leave the outcome unknown to the client: by a reset, a 504 or, seldom, no answer at all."""
        outcome = self._rng.random()
        if outcome < 0.5:
            exchange.connection.reset()
        elif outcome < 0.95:
            send_error(exchange, 504)

    def _choose_delay(self, exchange):
        """Half of the delays are under three round trips, and race with the next requests."""
        short_delay = 6 * exchange.connection.host.latency_seconds
        return self._rng.choice([short_delay, short_delay, 0.3, MAX_WRITE_DELAY_SECONDS]) * self._rng.random()


REQUEST_FAULTS = [
    RequestFaults.reject_request,
    RequestFaults.lose_request,
    RequestFaults.lose_reply,
    RequestFaults.delay_reply,
    RequestFaults.delay_request,
    RequestFaults.repeat_request,
    RequestFaults.apply_after_error,
    RequestFaults.apply_after_conflict,
]


def send_error(exchange, code):
    status = StatusError(code, "injected fault").build_status()
    exchange.connection.send_response(Response(code, status, {"Retry-After": "1"} if code == 429 else {}))
