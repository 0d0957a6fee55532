#!/usr/bin/env bash
# Install, then run the tests. Flags go to pytest.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
"$root/scripts/setup.sh"
cd "$root"
# Tiny models gain nothing from threads, and two processes that each spin two would starve one another.
OMP_NUM_THREADS=1 .venv/bin/python -m pytest --numprocesses 2 --dist worksteal "$@"
