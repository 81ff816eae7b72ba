"""Periodic tasks wake together, since waking costs more CPU than most of them use."""

import asyncio
import time

# A timer may fire a little early, and that beat must not come twice.
_SLACK_SECONDS = 0.002


async def wait_for_aligned_timer(period: float) -> float:
    """Sleep until the clock's next multiple of the period, and return the time at which that was due."""
    now = time.monotonic()
    due_at = ((now + _SLACK_SECONDS) // period + 1) * period
    await asyncio.sleep(due_at - now)
    return due_at
