"""The state that an interrupted run continues from: trained weights, optimiser and progress, in one file."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from robustqa.data import staged
from robustqa.errors import InputError, first_line
from robustqa.training.checkpoint import UNMAPPED
from robustqa.training.runs.records import Progress
from robustqa.training.trainer import Trainer


def save_state(path: Path, trainer: Trainer, progress: Progress) -> None:
    tensors = {f"weight.{index}": weight.detach() for index, weight in enumerate(trainer.trained_weights())}
    for index, state in trainer.optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer.{index}.{key}": value for key, value in state.items() if value is not None}
    metadata = {"progress": progress.model_dump_json(), "total_steps": str(trainer.total_steps)}
    with staged(path) as new:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, new, metadata)


def restore_state(path: Path, trainer: Trainer) -> Progress:
    """Load into a trainer that was built from the run's own settings."""
    state: dict[int, dict[str, torch.Tensor]] = {}
    try:
        with safe_open(path, "pt", backend=UNMAPPED) as file, torch.no_grad():
            metadata = file.metadata()
            for index, weight in enumerate(trainer.trained_weights()):
                weight.copy_(file.get_tensor(f"weight.{index}"))
            for name in (name for name in list(file.keys()) if name.startswith("optimizer.")):
                _, place, key = name.split(".")
                state.setdefault(int(place), {})[key] = file.get_tensor(name).clone()
    except (SafetensorError, RuntimeError) as error:
        raise InputError(f"{path}: cannot resume ({first_line(error)}); delete it to start the run over") from None
    if metadata["total_steps"] != str(trainer.total_steps):
        raise InputError(f"{path}: cannot resume, as the training data has changed; delete it to start the run over")
    trainer.optimizer.load_state_dict(trainer.optimizer.state_dict() | {"state": state})
    progress = Progress.model_validate_json(metadata["progress"])
    trainer.steps_done = progress.step
    return progress
