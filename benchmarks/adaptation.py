"""Whether a meta-trained model's inner loop lowers the query loss, on its own tasks and on new ones."""

from benchmarks.harness import argument_parser, examples_in, our_learner, save_results
from robustqa.api.recipes import resolve
from robustqa.api.runs import TrainSettings
from robustqa.reports.intervals import gain_text, mean_with_interval
from robustqa.reports.tables import table
from robustqa.tasks.qa.spec import IN_DOMAIN, OUT_OF_DOMAIN
from robustqa.training.runs.probe import probe_adaptation


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--episodes", type=int, default=12)
    options = parser.parse_args()
    recipe = resolve(TrainSettings, {"preset": ["cpu"], "seed": 0})
    learner = our_learner(options.model, options.precision)
    learner.encoder.train_only(recipe.train_layers)
    losses: dict[str, list[tuple[float, float]]] = {}
    for domain, names in (("indomain", IN_DOMAIN), ("oodomain", OUT_OF_DOMAIN)):
        for name in names.split(","):
            support, query = (
                learner.task.features(examples_in(options.data_dir / f"{domain}_{split}", name), "use")
                for split in ("train", "val")
            )
            losses[name] = probe_adaptation(learner, support, query, recipe, options.episodes)
        losses[domain] = [pair for name in names.split(",") for pair in losses[name]]
    rows = [["task", "episodes", "before", "after", "change (95%)"]]
    for name, pairs in losses.items():
        change, low, high = mean_with_interval([after - before for before, after in pairs], range(len(pairs)))
        before = sum(pair[0] for pair in pairs) / len(pairs)
        rows.append([name, str(len(pairs)), f"{before:.3f}", f"{before + change:.3f}", gain_text(change, low, high, 3)])
    episodes = {name: pairs for name, pairs in losses.items() if not name.endswith("domain")}
    save_results(options.results_dir / "adaptation.json", options.precision, {"before_and_after": episodes})
    print(table(rows))


if __name__ == "__main__":
    main()
