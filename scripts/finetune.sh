#!/usr/bin/env bash
# Fine-tune on the out-of-domain data. Flags go to `robustqa finetune`.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
start finetune "$@"
