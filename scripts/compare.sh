#!/usr/bin/env bash
# Run baseline, single, multi and large, and print one table. Flags go to `robustqa experiment`.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
start experiment "$@"
