"""`python -m pallint`."""

import os
import sys

if __name__ == "__main__":
    # `-m` puts the working folder first, where a file of the user's could stand in for a module.
    if sys.path[0] == os.getcwd():
        sys.path.append(sys.path.pop(0))

    from pallint.cli import main

    main()
