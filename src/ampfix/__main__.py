"""`python -m ampfix`."""

import os
import sys

if __name__ == "__main__":
    # `-m` puts the current folder first, where a user's `random.py` or `git/` would be imported.
    if not sys.flags.safe_path and sys.path[0] == os.getcwd():
        del sys.path[0]
    from ampfix.cli.main import main

    main(prog_name="ampfix")
