"""Keeps resident memory flat while connections, each with a buffer of 256 KiB, come and go."""

import asyncio
import ctypes
import gc

_EVERY_SECONDS = 30


async def release_memory(synced: asyncio.Event) -> None:
    await synced.wait()
    # What is here now is mostly here to stay, and need not be visited by every full collection.
    gc.freeze()
    # Only glibc has it. Without it, each new buffer touches other pages of the heap, and they stay resident.
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while True:
        await asyncio.sleep(_EVERY_SECONDS)
        # Python counts objects, not bytes, and seldom gets to a closed connection's cycle by itself.
        gc.collect()
        if trim is not None:
            trim(ctypes.c_size_t(0))
