#!/usr/bin/env bash
# Install, then run the tests. Flags go to pytest.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
"$root/scripts/setup.sh"
cd "$root"
.venv/bin/python -m pytest "$@"
