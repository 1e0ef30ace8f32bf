"""The moesim command: hands the process over to the program that the package holds."""

import os
import signal
import sys

from moesim._call import PROGRAM


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(PROGRAM, ["moesim", *sys.argv[1:]])


if __name__ == "__main__":
    main()
