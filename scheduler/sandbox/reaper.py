"""A script that leads the sandbox's process group, and cleans up if the sandbox's owner dies unprepared.

The owner holds the other end of standard input, so end of file means it is gone, even by SIGKILL.
The arguments are folders to remove.
"""

import os
import shutil
import signal
import sys
import time


def main() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # sent to an orphaned group that has a stopped member
    sys.stdin.read()
    group = os.getpid()
    if os.fork() == 0:  # a leader cannot leave its group, but its child can
        os.setsid()
        os.killpg(group, signal.SIGKILL)
        time.sleep(0.2)  # lets writes under way end
        for directory in sys.argv[1:]:
            shutil.rmtree(directory, ignore_errors=True)
    else:
        os.wait()


if __name__ == "__main__":
    main()
