"""The same as `robustqa train`."""

import sys

from robustqa.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
