"""The same as `robustqa evaluate`. Imported, it gives way to the `evaluate` package."""

import sys

from robustqa.cli.main import main
from robustqa.cli.shadowing import import_hidden_package

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
elif __name__ == "evaluate":
    import_hidden_package(__name__, __file__)
