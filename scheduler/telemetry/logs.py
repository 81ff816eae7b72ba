"""Logging through structlog, to standard error. The libraries' own logs take the same form.

Neither logging nor printing ever blocks: what a slow reader leaves no room for is dropped and counted.
"""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, NamedTuple, cast, override

import msgspec
import structlog
from structlog.typing import EventDict, Processor

from scheduler.telemetry.log_stream import NonBlockingLogStream

LEVELS = ("debug", "info", "warning", "error")
FORMATS = ("json", "console")

# At exit: how long a reader may take nothing before it counts as gone, and how long it may take in all.
_EXIT_STALL_SECONDS = 1
_EXIT_SECONDS = 3

_encode = msgspec.json.Encoder(enc_hook=str).encode


class Output(NamedTuple):
    stdout: NonBlockingLogStream
    stderr: NonBlockingLogStream


def printable(text: str) -> str:
    """With control characters escaped, so that text from an object cannot drive a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _escape(logger: Any, method: str, event: EventDict) -> EventDict:
    return {k: printable(v) if isinstance(v, str) and k != "exception" else v for k, v in event.items()}


def _as_json(logger: Any, method: str, event: EventDict) -> bytes:
    return _encode(event)


def _as_bytes(logger: Any, method: str, line: Any) -> bytes:
    return str(line).encode(errors="backslashreplace")


class _Forward(logging.Handler):
    @override
    def emit(self, record: logging.LogRecord) -> None:
        level = min(max(record.levelno // 10 * 10, logging.DEBUG), logging.CRITICAL)
        fields = {"error": repr(record.exc_info[1])} if record.exc_info else {}
        structlog.get_logger().log(level, record.getMessage(), logger=record.name, **fields)


@contextmanager
def configure(level: str, log_format: str | None) -> Iterator[Output]:
    """Takes over `sys.stdout` and `sys.stderr`. With no format: console on a terminal, JSON elsewhere."""
    output = Output(
        NonBlockingLogStream(1, partial(_report_loss, "stdout")),
        NonBlockingLogStream(2, partial(_report_loss, "stderr")),
    )
    _route_logs(level, log_format, output.stderr)
    originals = sys.stdout, sys.stderr
    streams = [_text_stream(log_stream) for log_stream in output]
    sys.stdout, sys.stderr = streams
    try:
        yield output
    finally:
        for stream in streams:
            stream.flush()
        drained = [log_stream.drain(_EXIT_STALL_SECONDS, _EXIT_SECONDS) for log_stream in output]
        # Otherwise a last message would block the exit.
        if all(drained):
            sys.stdout, sys.stderr = originals


def _text_stream(log_stream: NonBlockingLogStream) -> io.TextIOWrapper:
    return io.TextIOWrapper(cast(BinaryIO, log_stream), "utf-8", "backslashreplace", line_buffering=True)


def _report_loss(stream: str, lines: int) -> None:
    structlog.get_logger().error("output was dropped, because it was not read", stream=stream, lines=lines)


def _route_logs(level: str, log_format: str | None, log_stream: NonBlockingLogStream) -> None:
    terminal = log_stream.isatty()
    processors: list[Processor] = [structlog.processors.add_log_level, structlog.processors.format_exc_info]
    if (log_format or ("console" if terminal else "json")) == "json":
        processors += [structlog.processors.TimeStamper("iso", key="time"), _as_json]
    else:
        renderer = structlog.dev.ConsoleRenderer(colors=terminal, sort_keys=False, pad_event_to=20)
        processors += [structlog.processors.TimeStamper("%H:%M:%S", utc=False), _escape, renderer, _as_bytes]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.BytesLoggerFactory(cast(BinaryIO, log_stream)),
        cache_logger_on_first_use=True,
    )
    # Below warnings the libraries log whole objects and headers.
    logging.basicConfig(level=logging.WARNING, handlers=[_Forward()], force=True)
    logging.captureWarnings(True)
