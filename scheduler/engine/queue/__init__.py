"""The scheduling queue. It is the only writer of a queued pod's state."""
