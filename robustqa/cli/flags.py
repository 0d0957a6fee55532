"""The flags of each command."""

from argparse import SUPPRESS
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt
from pydantic_settings import CliPositionalArg

from robustqa.classification.options import ClassificationOptions
from robustqa.classification.recipes import ENCODER
from robustqa.data.layout import Layout
from robustqa.qa.options import QAOptions
from robustqa.training.settings import Monitoring, Recipe, Seed, Settings

SQUAD_MODEL = "distilbert/distilbert-base-uncased-distilled-squad"
IN_DOMAIN = "squad,nat_questions,newsqa"
OUT_OF_DOMAIN = "race,relation_extraction,duorc"
_CLASSIFICATION_DOMAINS = {"indomain": "glue", "oodomain": "target"}


def _tidy_names(text: str) -> str:
    names = [name.strip() for name in text.split(",")]
    if not all(names) or len(set(names)) < len(names):
        raise ValueError("expected distinct dataset names with commas between them")
    return ",".join(names)


def _file_name(text: str) -> str:
    if "/" in text or "\\" in text:
        raise ValueError("expected a name, not a path; --save-dir chooses the folder")
    return text


Names = Annotated[str, AfterValidator(_tidy_names)]
FileName = Annotated[str, AfterValidator(_file_name)]
Folder = Annotated[Path, AfterValidator(Path.expanduser)]
TaskName = Literal["qa", "classification"]
PresetName = Literal[
    "recommended", "cpu", "large", "report", "full", "prototype", "sentence", "sentiment",
    "leopard", "alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota",
]  # fmt: skip


class HardwareFlags(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """auto takes a GPU if there is one."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """auto takes bf16 where the hardware has it natively."""


class ModelFlags(QAOptions, ClassificationOptions, Layout, HardwareFlags):
    task: TaskName = "qa"
    """The kind of task (default: the checkpoint's, the preset's or the file's, else qa)."""


class CommonFlags(ModelFlags):
    preset: list[PresetName] = Field(default_factory=list)
    """Repeatable. recommended: the best measured way to fine-tune for QA, and a FILE's default where no --model is
    given. cpu: a recipe for two cores. full: the papers' scale. large: six layers in h. report: Xavier MLPs, fixed step
    sizes. The others are for classification."""
    data_dir: Folder = Path("datasets")
    """The folder that holds the default data folders."""
    save_dir: Folder = Path("save")
    """The parent of the new run folder."""
    eval_dir: Folder | None = None
    """Data to evaluate (default: oodomain_SPLIT in --data-dir, or target_SPLIT to classify)."""
    eval_split: Literal["val", "test"] = "test"
    """Which out-of-domain folder is the default."""
    eval_datasets: Names = OUT_OF_DOMAIN
    """Files in --eval-dir, or * for all."""
    sub_file: FileName = ""
    """Write the predictions to test_NAME, or to validation_NAME if the data has labels."""
    recompute_features: bool = False
    """Tokenise again, even if the cache holds this very data."""

    def default_folder(self, domain: str, split: str) -> Path:
        names = _CLASSIFICATION_DOMAINS if self.task == "classification" else {}
        return self.data_dir / f"{names.get(domain, domain)}_{split}"


class TrainFlags(Monitoring, Recipe, CommonFlags):
    """Train on the in-domain data, into a new run folder."""

    command: ClassVar[str] = "train"
    domain: ClassVar[str] = "indomain"

    model: str = "distilbert/distilbert-base-uncased"
    """A hub name, a checkpoint or a run folder."""
    run_name: Annotated[FileName, Field(min_length=1)] = "multitask_distilbert"
    """The run folder is NAME-01, or the next free number."""
    train_dir: Folder | None = None
    """Training data (default: indomain_train in --data-dir, or oodomain_train to fine-tune; to classify,
    glue_train or target_train)."""
    val_dir: Folder | None = None
    """Validation data (default: the _val folder beside the default training data)."""
    train_datasets: Names = IN_DOMAIN
    """Files in --train-dir and --val-dir, or * for all."""
    resume: Folder | None = None
    """Continue this run, with its own settings."""
    do_train: bool = False
    """Train. This is the default, unless --do-eval is given."""
    do_eval: bool = False
    """Evaluate: the new run with --do-train, else --save-dir's checkpoint."""

    @property
    def evaluates(self) -> bool:
        """--sub-file asks for an evaluation, except beside a lone --do-train, where the starter ignores it."""
        return self.do_eval or bool(self.sub_file and not self.do_train)

    @property
    def train_folder(self) -> Path:
        return self.train_dir or self.default_folder(self.domain, "train")

    @property
    def val_folder(self) -> Path:
        return self.val_dir or self.default_folder(self.domain, "val")


class FinetuneFlags(TrainFlags):
    """Adapt a model to one file of your own, or to the out-of-domain data, into a new run folder."""

    command: ClassVar[str] = "finetune"
    domain: ClassVar[str] = "oodomain"

    file: CliPositionalArg[Folder | None] = None
    """Labelled examples in any supported format. Part of them is held out, to score before and after."""
    time_budget: PositiveFloat | None = None
    """With a FILE: the seconds after which training must be over. The schedule shrinks to fit."""
    model: str = Field(SQUAD_MODEL, description=TrainFlags.model_fields["model"].description)
    train_datasets: Names = Field(OUT_OF_DOMAIN, description=TrainFlags.model_fields["train_datasets"].description)
    eval_every: PositiveInt = Field(5, description=TrainFlags.model_fields["eval_every"].description)
    update: Literal["episodes", "adamw", "sgd"] = Field(
        "adamw", description=TrainFlags.model_fields["update"].description
    )
    head_examples: PositiveInt | None = None
    """Training windows that a head is generated from, at most (default: all)."""


class EvaluateFlags(CommonFlags):
    """Score a model, or write its predictions for unlabelled data."""

    command: ClassVar[str] = "evaluate"

    file: CliPositionalArg[Folder | None] = None
    """One file to evaluate, in place of --eval-dir."""
    model: str | None = None
    """A hub name, a checkpoint or a run folder (default: --save-dir's checkpoint)."""
    save_dir: Folder = Path("save")
    """Where the outputs go."""
    batch_size: PositiveInt | None = None
    """Windows in one pass, at most (default: as many as suit the device)."""
    as_json: bool = Field(False, validation_alias="json")
    """Print only the scores, as JSON."""

    # The course starter has one set of flags for training and evaluation. These have no bearing here.
    seed: str = Field("", description=SUPPRESS)
    lr: str = Field("", description=SUPPRESS)
    num_epochs: str = Field("", description=SUPPRESS)
    run_name: str = Field("", description=SUPPRESS)
    train_datasets: str = Field("", description=SUPPRESS)
    train_dir: str = Field("", description=SUPPRESS)
    val_dir: str = Field("", description=SUPPRESS)
    eval_every: str = Field("", description=SUPPRESS)
    num_visuals: str = Field("", description=SUPPRESS)
    visualize_predictions: bool = Field(False, description=SUPPRESS)
    do_eval: bool = Field(False, description=SUPPRESS)

    @property
    def eval_folder(self) -> Path:
        return self.eval_dir or self.default_folder("oodomain", self.eval_split)


class ExperimentFlags(TrainFlags):
    """Train and fine-tune baseline, single, multi and large, and print one table.

    --model and the data flags of `train` are for the first stage. Other flags apply to both.
    """

    finetune_dir: Folder | None = None
    """Fine-tuning data (default: oodomain_train in --data-dir)."""
    finetune_val_dir: Folder | None = None
    """Its validation data (default: oodomain_val in --data-dir)."""
    finetune_datasets: Names = OUT_OF_DOMAIN
    """Files in those two folders."""


class CompareFlags(Settings):
    """Print one table for finished runs, and write a page with their curves and worst errors."""

    runs: CliPositionalArg[list[Folder]]
    """Run folders. The first is the reference."""
    output: Folder = Path("comparison.html")
    """Where the page goes."""


class DownloadFlags(Settings):
    """Fetch MRQA 2019 for QA, or GLUE, SNLI and LEOPARD's splits for classification."""

    task: TaskName = "qa"
    """Whose data to fetch."""
    data_dir: Folder = Path("datasets")
    """Where the data folders go."""
    seed: Seed = 42
    """Seed of the out-of-domain split."""
    base_url: str = "https://s3.us-east-2.amazonaws.com/mrqa/release/v2"
    """Where the files are. A mirror must serve the same bytes."""
    glue_source: str = "nyu-mll/glue"
    """GLUE, as a name or a folder that `datasets` loads."""
    snli_source: str = "stanfordnlp/snli"
    """SNLI, likewise."""
    leopard_url: str = "https://github.com/iesl/leopard/archive/HEAD.zip"
    """A zip of LEOPARD's repository."""
    overwrite: bool = False
    """Replace datasets that are already there."""


class PredictFlags(ModelFlags):
    """Answer or classify a file, standard input or one example, and print JSON Lines."""

    file: CliPositionalArg[Folder | None] = None
    """Examples in any supported format (default, or -: standard input)."""
    model: str = SQUAD_MODEL
    """A hub name, a checkpoint or a run folder."""
    question: str | None = None
    """One question, in place of a file."""
    context: str | None = None
    """Its passage."""
    context_file: Folder | None = None
    """A text file that is its passage."""
    text: str | None = None
    """One text to classify, in place of a file."""
    pair: str | None = None
    """Its second text."""
    top_k: PositiveInt = 1
    """Over 1, each line also lists this many candidates, best first."""
    dataset: str | None = None
    """Use this dataset's head, in a model trained in multi mode."""
    output: Folder | None = None
    """Write to this file, and as CSV if its name ends in .csv."""


class ExportFlags(Layout):
    """Write a model for stock transformers and for ONNX, and check that its answers are the original's."""

    model: str
    """A checkpoint, a run folder or a hub name."""
    output: Folder = Path("exported")
    """The folder to write."""
    format: Literal["all", "transformers", "onnx"] = "all"
    """all writes each that the model's head and the installed packages allow."""
    file: CliPositionalArg[Folder | None] = None
    """Examples for the check (default: the packaged sample)."""
    task: TaskName = "qa"
    """The kind of task (default: the checkpoint's, else qa)."""
    dataset: str | None = None
    """Export this dataset's head, from a model trained in multi mode."""


class FewShotFlags(Recipe, ClassificationOptions, HardwareFlags):
    command: ClassVar[str] = "finetune"
    task: ClassVar[str] = "classification"

    model: str = ENCODER
    """A hub name, a checkpoint or a run folder."""
    preset: list[PresetName] = Field(default_factory=list)
    """Repeatable: how to adapt, as for `finetune`. Without one, as `Classifier.fit` does."""
    data_dir: Folder = Path("datasets/leopard")
    """LEOPARD's splits, a folder for each task."""
    eval_rows: PositiveInt | None = None
    """Score a fixed random sample of this many rows of each task (default: all)."""


class BenchmarkFlags(FewShotFlags):
    """Few-shot accuracy on LEOPARD's tasks, beside three references and the published figures."""

    tasks: Names | None = None
    """Folders in --data-dir (default: the eleven benchmark tasks)."""
    shots: list[PositiveInt] = Field(default_factory=lambda: [4, 8, 16])
    """Examples of each class."""
    splits: PositiveInt = 10
    """How many training splits to use."""
    methods: list[Literal["ours", "majority", "frozen", "finetuned"]] | None = None
    """What to run (default: all). The references are the majority class, a frozen encoder with logistic
    regression, and plain fine-tuning."""
    name: str | None = None
    """What the results call the one method that is run, or ours (default: the model's name, or the reference's)."""
    reference_model: str = ENCODER
    """The references' encoder."""
    results: Folder = Path("save/benchmark.jsonl")
    """Every fit is added to this file, and none is run twice. The tables show all that it holds."""
    against: str | None = None
    """The method that gains are measured from (default: frozen)."""


class AnalyseFlags(FewShotFlags):
    """Whether a books-or-kitchen classifier's encodings follow the dataset or the rating: AMI and t-SNE."""

    triplet_weights: list[Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=lambda: [0.0, 0.5])
    """One classifier is fitted with each."""
    output: Folder = Path("save/analysis.png")
    """Where the picture goes. The figures go beside it, as JSON."""


class DemoFlags(Settings):
    """Run the whole pipeline on a small model-written sample. A demonstration, not a benchmark."""

    save_dir: Folder = Path("save")
    """The parent of the two run folders."""
    model: str = SQUAD_MODEL
    """The model to start from."""
