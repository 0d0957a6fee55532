#!/usr/bin/env bash
# Make .venv and install the tested versions. Does nothing if they are already installed.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
wanted=$(pwd; cat requirements.txt pyproject.toml)
[[ -f .venv/installed && $(<.venv/installed) == "$wanted" ]] && exit
"${PYTHON:-python3}" -c 'import sys; sys.version_info >= (3, 11) or sys.exit(
    "robustqa needs Python 3.11 or later, and this is %d.%d; name another with PYTHON=" % sys.version_info[:2])'
"${PYTHON:-python3}" -m venv .venv
.venv/bin/python -m pip install --quiet --requirement requirements.txt --editable .
printf '%s\n' "$wanted" > .venv/installed
