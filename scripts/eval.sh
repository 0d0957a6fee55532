#!/usr/bin/env bash
# Score a model on oodomain_val. Flags go to `robustqa evaluate`.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
evaluate --eval-split val "$@"
