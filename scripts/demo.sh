#!/usr/bin/env bash
# Install, then run the whole pipeline on the sample. Flags go to `robustqa demo`.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
"$root/scripts/setup.sh"
robustqa demo --save-dir "$root/save" "$@"
