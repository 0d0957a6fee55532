"""Time us, the course recipe and the best stock set-up on this machine, and print one table."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from benchmarks import commands, meta_update, throughput
from benchmarks.harness import argument_parser, hardware_stamp, save_results
from robustqa.reports.tables import table

PARTS = {
    "training": throughput.training,
    "inference": throughput.inference,
    "meta_update": meta_update.overhead,
    "inner_steps": meta_update.memory,
    "sampling": meta_update.sampling,
    "finetune": commands.finetune,
    "adapt": commands.adapt,
    "scaling": commands.scaling,
    "start_up": commands.start_up,
}


def main() -> None:
    parser = argument_parser(__doc__, "cpu")
    parser.add_argument("--only", nargs="*", choices=PARTS, default=list(PARTS), help="keep the other parts' results")
    options = parser.parse_args()
    path = options.results_dir / f"speed_{options.precision}.json"
    results = json.loads(path.read_text()) if path.exists() and options.only != list(PARTS) else {}
    here = hardware_stamp(options.precision, "cpu")
    if options.only and results.get("hardware", here) != here:
        sys.exit(f"{path}: measured on {results['hardware']}, and this is {here}: use --results-dir, or run every part")
    for part in options.only:
        print(part, file=sys.stderr)
        results[part] = PARTS[part](options)
        save_results(path, options.precision, results, "cpu")
    print(table([["work", "measured"], *rows(results)]))


def rows(results: dict[str, Any]) -> Iterator[list[str]]:
    for work in ("training", "inference"):
        if part := results.get(work):
            ours = part["ours"]["windows_per_second"]
            for name in throughput.CONTENDERS:
                side = part[name]
                text = f"{side['windows_per_second']:.2f} windows/s, {side['peak_gb']:.1f} GB, "
                text += f"{side['share_of_peak']:.0%} of {part['peak_gflops']:.0f} GFLOP/s"
                text += f", {side['differ_from_fp32']:.1%} differ from fp32" if work == "inference" else ""
                text += f"; we are {ours / side['windows_per_second']:.2f}x" if name != "ours" else ""
                yield [f"{work}, {name}", text]
    if part := results.get("meta_update"):
        yield ["a meta-update", f"{part['ratio']:.2f}x its bare passes, {part['peak_gb']:.1f} GB"]
    if part := results.get("inner_steps"):
        yield ["memory by inner steps", ", ".join(f"{size:.2f} GB at {steps}" for steps, size in part.items())]
    for size, seconds in results.get("sampling", {}).items():
        yield [f"drawing an episode from {size} rows", f"{1000 * seconds:.1f} ms"]
    if part := results.get("finetune"):
        text = f"{part['seconds']:.0f} s, {part['peak_gb']:.1f} GB"
        if "training" in results and "inference" in results:
            course = part["trained_windows"] / results["training"]["course"]["windows_per_second"]
            course += part["validated_windows"] / results["inference"]["course"]["windows_per_second"]
            text += f"; {course / part['seconds']:.1f}x the course recipe's {course:.0f} s, estimated from its rates"
        yield ["the whole fine-tune", text]
    if part := results.get("adapt"):
        yield ["adapting to 16 examples", f"{min(part['seconds']):.1f} to {max(part['seconds']):.1f} s"]
    for questions, part in results.get("scaling", {}).items():
        yield [f"meta-training on {questions} questions", f"{part['seconds']:.0f} s, {part['peak_gb']:.1f} GB"]
    for call, seconds in results.get("start_up", {}).items():
        yield [f"start-up, {call}", f"{seconds:.2f} s"]


if __name__ == "__main__":
    main()
