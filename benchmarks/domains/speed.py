"""Seconds and peak memory of `Reader.adapt` with its defaults, each in a new process with the model loaded."""

from argparse import Namespace
from functools import partial

from benchmarks.domains.data import EXTRA, ROBUSTQA, Domain
from benchmarks.domains.systems import SEEDS_BY_SHOTS
from benchmarks.harness import argument_parser, in_fresh_process, peak_memory_gb, save_results, timed
from robustqa import Reader
from robustqa.tasks.qa.spec import STRONG_READER


def measure(options: Namespace, name: str, shots: int) -> dict[str, float]:
    examples = Domain.read(options.data_dir, name).shots(shots, 1)
    rows = [{"question": each.question, "context": each.context, "answer": each.golds[0]} for each in examples]
    reader = Reader.from_pretrained(options.model, device="cpu", precision=options.precision)
    seconds, _ = timed(partial(reader.adapt, check=options.check), rows)
    return {"seconds": round(seconds, 1), "peak_gb": round(peak_memory_gb(), 2)}


def main() -> None:
    parser = argument_parser(__doc__, "cpu")
    parser.set_defaults(model=STRONG_READER)
    parser.add_argument("--domains", nargs="+", choices=EXTRA + ROBUSTQA, default=["hotpotqa", "duorc"])
    parser.add_argument("--check", action="store_true", help="with the held-out check, as `finetune FILE` adapts")
    options = parser.parse_args()
    results = {
        name: {str(shots): in_fresh_process(measure, options, name, shots) for shots in SEEDS_BY_SHOTS}
        for name in options.domains
    }
    name = f"adapt_speed_{options.precision}{'_checked' * options.check}.json"
    save_results(options.results_dir / name, options.precision, results, "cpu")
    print(results)


if __name__ == "__main__":
    main()
