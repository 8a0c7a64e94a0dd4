"""Fail, with the reason, on a Python for which constraints.txt has no wheels. Any Python can run this."""

import sys

OLDEST, NEWEST = (3, 11), (3, 14)

if not OLDEST <= sys.version_info[:2] <= NEWEST:
    found = sys.executable + " is Python " + sys.version.split()[0]
    needed = "{}.{} to {}.{}".format(*(OLDEST + NEWEST))
    sys.exit(found + ", but Airloom needs " + needed + ". Name another, as in: make demo PYTHON=python3.12")
