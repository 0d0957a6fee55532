"""The same as `robustqa finetune`."""

import sys

from robustqa.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["finetune", *sys.argv[1:]]))
