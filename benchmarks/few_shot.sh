#!/usr/bin/env bash
# The few-shot tables of docs/classification.md. Run from the root; finished runs and fits are not made again.
set -euo pipefail
benchmark=(robustqa benchmark --splits 5 --eval-rows 500 --results "${RESULTS:-save/few_shot.jsonl}")
mkdir -p save/val
for file in datasets/glue_val/*; do head -100 "$file" > "save/val/$(basename "$file")"; done

"${benchmark[@]}" --methods majority,frozen
"${benchmark[@]}" --methods ours --preset sentiment --train-layers 0 --max-steps 0 --name sentiment
for preset in zeta delta leopard; do
    if [[ -d save/$preset-01 ]]; then
        robustqa train --resume "save/$preset-01"
    else
        robustqa train --preset "$preset" --preset cpu --val-dir save/val --probe-episodes 1 --keep last \
            --run-name "$preset"
    fi
    "${benchmark[@]}" --methods ours --model "save/$preset-01" --train-layers 0 --max-steps 30 --name "$preset"
done
"${benchmark[@]}" --methods majority --against leopard
"${benchmark[@]}" --methods majority --against delta
