import time


def wait_for(check, what="the condition", *, timeout=30, pause=0.03):
    """Poll `check` until it returns something true, and return that."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (result := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}; the last answer was {result!r}")
        time.sleep(pause)
    return result


def wait_logged(process, text):
    """A thread writes Berth's log, so a line can come later than what it tells of."""
    __tracebackhide__ = True
    wait_for(lambda: text in process.log(), f"{text!r} in the log of {process.name}")
