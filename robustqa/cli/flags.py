"""The flags of each command."""

from argparse import SUPPRESS
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, PositiveInt
from pydantic_settings import CliPositionalArg

from robustqa.qa.options import QAOptions
from robustqa.training.settings import Monitoring, Recipe, Seed, Settings

SQUAD_MODEL = "distilbert/distilbert-base-uncased-distilled-squad"
IN_DOMAIN = "squad,nat_questions,newsqa"
OUT_OF_DOMAIN = "race,relation_extraction,duorc"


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
PresetName = Literal["cpu", "large", "report"]


class CommonFlags(QAOptions):
    task: Literal["qa"] = "qa"
    """The kind of task. A checkpoint of another kind is an error."""
    preset: list[PresetName] = Field(default_factory=list)
    """Repeatable. cpu: a recipe for two cores. large: six layers in h. report: Xavier MLPs, fixed step sizes."""
    data_dir: Folder = Path("datasets")
    """The folder that holds the default data folders."""
    save_dir: Folder = Path("save")
    """The parent of the new run folder."""
    eval_dir: Folder | None = None
    """Data to evaluate (default: oodomain_SPLIT in --data-dir)."""
    eval_split: Literal["val", "test"] = "test"
    """Which out-of-domain folder is the default."""
    eval_datasets: Names = OUT_OF_DOMAIN
    """Files in --eval-dir."""
    sub_file: FileName = ""
    """Write the predictions to test_NAME, or to validation_NAME if the data has labels."""
    recompute_features: bool = False
    """Tokenise again, even if the cache holds this very data."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """auto takes a GPU if there is one."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """auto takes bf16 where the hardware has it natively."""


class TrainFlags(Monitoring, Recipe, CommonFlags):
    """Train on the in-domain data, into a new run folder."""

    command: ClassVar[str] = "train"
    domain: ClassVar[str] = "indomain"

    model: str = "distilbert/distilbert-base-uncased"
    """A hub name, a checkpoint or a run folder."""
    run_name: Annotated[FileName, Field(min_length=1)] = "multitask_distilbert"
    """The run folder is NAME-01, or the next free number."""
    train_dir: Folder | None = None
    """Training data (default: indomain_train in --data-dir, or oodomain_train to fine-tune)."""
    val_dir: Folder | None = None
    """Validation data (default: indomain_val in --data-dir, or oodomain_val to fine-tune)."""
    train_datasets: Names = IN_DOMAIN
    """Files in --train-dir and --val-dir."""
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
        return self.train_dir or self.data_dir / f"{self.domain}_train"

    @property
    def val_folder(self) -> Path:
        return self.val_dir or self.data_dir / f"{self.domain}_val"


class FinetuneFlags(TrainFlags):
    """Adapt a model to the out-of-domain data, into a new run folder."""

    command: ClassVar[str] = "finetune"
    domain: ClassVar[str] = "oodomain"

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
        return self.eval_dir or self.data_dir / f"oodomain_{self.eval_split}"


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
    """Print one table for finished runs."""

    runs: CliPositionalArg[list[Folder]]
    """Run folders. The first is the reference."""


class DownloadFlags(Settings):
    """Fetch MRQA 2019 and lay it out as the RobustQA course does."""

    data_dir: Folder = Path("datasets")
    """Where the data folders go."""
    seed: Seed = 42
    """Seed of the out-of-domain split."""
    base_url: str = "https://s3.us-east-2.amazonaws.com/mrqa/release/v2"
    """Where the files are. A mirror must serve the same bytes."""
    overwrite: bool = False
    """Replace datasets that are already there."""


class DemoFlags(Settings):
    """Run the whole pipeline on a small model-written sample. A demonstration, not a benchmark."""

    save_dir: Folder = Path("save")
    """The parent of the two run folders."""
    model: str = SQUAD_MODEL
    """The model to start from."""
