"""Saving and loading a learner: a transformers folder, and one more weights file where that cannot hold it all."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoConfig
from transformers.utils import cached_file

from robustqa.data import staged_into
from robustqa.encoder.backbone import Tap
from robustqa.encoder.hardware import Hardware
from robustqa.encoder.low_rank import FACTORS, folded
from robustqa.encoder.origin import Origin
from robustqa.encoder.packed import build_encoder
from robustqa.encoder.pages import prepare_to_write
from robustqa.encoder.pretrained import gives_segment_ids, load_stock_model, load_tokenizer, loading, quiet_transformers
from robustqa.errors import InputError
from robustqa.meta.learner import Learner
from robustqa.meta.task import Task
from robustqa.training.models.source import CHECKPOINT_FORMAT, MANIFEST_KEY, Manifest, locate_model, parse_manifest

OWN_WEIGHTS = "robustqa.safetensors"
UNMAPPED: Final = "pread"  # on Windows, a file that is mapped cannot be replaced
_BACKBONE, _REMEMBERED = "encoder.backbone.", "remembered"
# How formats 1 to 3 named the weights. The first prefix that matches counts.
_OLD_PREFIXES = {"plain_head.": "head.linear.", "leopard.step_sizes.": "step_sizes.", "leopard.": "head."}


def load_learner(source: str | Path, task_class: type[Task], hardware: Hardware, options: Mapping[str, Any]) -> Learner:
    """From a hub name, a checkpoint or a run folder. The task's `options` beat those in the checkpoint."""
    source = locate_model(source, task_class.name)
    with loading(source):
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    manifest = parse_manifest(source, getattr(config, MANIFEST_KEY, None), task_class.name)
    if manifest and manifest.base:
        origin, plain_head = manifest.base, None
        backbone = _load_base(origin, task_class.stock_class, manifest.whole_model, source)
    else:
        backbone, plain_head = load_stock_model(
            source, task_class.stock_class, task_class.stock_head, whole=manifest.whole_model if manifest else None
        )
        origin = Origin.of(source)
    encoder = build_encoder(backbone, hardware)
    saved = manifest.options if manifest else getattr(task_class, "options_of", lambda _: {})(source)
    tokenizer = load_tokenizer(source, backbone.config)
    encoder.takes_segments &= manifest.segment_ids if manifest else gives_segment_ids(tokenizer)
    try:
        task = task_class.create(tokenizer, encoder.max_length, {**saved, **options})
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    learner = Learner(task, encoder, plain_head)
    learner.origin, learner.recipe = origin, manifest.recipe if manifest else {}
    if manifest and (manifest.own_plain_head or manifest.generator or manifest.base):
        with loading(source):
            _restore_own_weights(learner, manifest, load_file(cached_file(source, OWN_WEIGHTS), backend=UNMAPPED))
    return learner.eval()


def save_learner(learner: Learner, folder: Path, only_changes: bool = False) -> None:
    stock = None if only_changes else as_stock_model(learner)
    own = _own_weights(learner) if stock is None else {}
    model = learner.encoder.backbone if stock is None else stock
    manifest = {
        "format": CHECKPOINT_FORMAT,
        "task": learner.task.name,
        "options": learner.task.saved_options(),
        "recipe": learner.recipe,
        "generator": learner.head.saved_settings() or None,
        "own_plain_head": "head.linear.weight" in own,
        "whole_model": learner.encoder.is_whole_model,
        "segment_ids": learner.encoder.takes_segments,
        "heads": list(learner.written),
        "base": learner.origin.model_dump() if only_changes and learner.origin else None,
    }
    if learner.remembered is not None:
        own[_REMEMBERED] = learner.remembered
    if only_changes:
        own |= _changed_weights(learner, folder)
    setattr(model.config, MANIFEST_KEY, manifest)
    with staged_into(folder) as staging, quiet_transformers():
        if only_changes:
            model.config.save_pretrained(staging)
        else:
            model.save_pretrained(staging, state_dict=folded(model.state_dict()))
        learner.task.tokenizer.save_pretrained(staging)
        if own or only_changes:
            save_file({name: weight.detach().cpu().contiguous() for name, weight in own.items()}, staging / OWN_WEIGHTS)
        stale = {OWN_WEIGHTS, "model.safetensors"} - {path.name for path in staging.iterdir()}
    for name in stale:
        (folder / name).unlink(missing_ok=True)


def _load_base(origin: Origin, stock_class: Any, whole: bool, needed_by: str | Path) -> Any:
    local = Path(origin.name).is_absolute()
    if local and Origin.of(origin.name) != origin:
        raise InputError(f"{needed_by}: its base model {origin.name} is gone or has changed")
    return load_stock_model(origin.name, stock_class, "", None if local else origin.revision, whole)[0]


def _changed_weights(learner: Learner, folder: Path) -> dict[str, Tensor]:
    if learner.origin is None or Path(learner.origin.name) == folder.resolve():
        raise InputError(f"{folder}: only the changes need a base model that stays elsewhere; save the whole model")
    base = _load_base(learner.origin, learner.task.stock_class, learner.encoder.is_whole_model, folder).state_dict()
    return {
        f"{_BACKBONE}{name}": weight.half() if name.endswith(FACTORS) else weight
        for name, weight in learner.encoder.backbone.state_dict().items()
        if name.endswith(FACTORS) or not torch.equal(weight.cpu(), base[name])
    }


def as_stock_model(learner: Learner) -> Any:
    """The model that plain transformers runs with the same answers, if there is one."""
    if learner.head.generates or learner.head.linear is None:
        return None
    with torch.device("meta"):
        model = learner.task.stock_class.from_config(copy.deepcopy(learner.encoder.backbone.config))
    if learner.encoder.is_whole_model:
        for name, part in learner.encoder.backbone.named_children():
            setattr(model, name, learner.head.linear if isinstance(part, Tap) else part)
        return model
    if not hasattr(model, learner.task.stock_head):
        return None
    setattr(model, model.base_model_prefix, learner.encoder.backbone)
    setattr(model, learner.task.stock_head, learner.head.linear)
    return model


def _own_weights(learner: Learner) -> dict[str, Tensor]:
    weights = {name: weight for name, weight in learner.state_dict().items() if not name.startswith("encoder.")}
    return weights | {f"heads.{index}": written for index, written in enumerate(learner.written.values())}


def _restore_own_weights(learner: Learner, manifest: Manifest, weights: dict[str, Tensor]) -> None:
    learner.remembered = weights.pop(_REMEMBERED, None)
    if manifest.own_plain_head:
        learner.add_plain_head()
    if manifest.generator:
        learner.add_generator(manifest.generator)
    for old, new in _OLD_PREFIXES.items():
        weights = {new + name.removeprefix(old) if name.startswith(old) else name: weights[name] for name in weights}
    if any(name.endswith(FACTORS) for name in weights):
        weights = folded(learner.encoder.backbone.state_dict(prefix=_BACKBONE) | weights)
    head_keys = {name: f"heads.{index}" for index, name in enumerate(manifest.heads)}
    present = learner.state_dict()
    changes = {name for name in present if name.startswith(_BACKBONE)} if manifest.base else set()
    if differing := (weights.keys() - changes) ^ {*_own_weights(learner), *head_keys.values()}:
        raise ValueError(f"{OWN_WEIGHTS} does not match config.json at {min(differing)}")
    learner.set_written({name: weights.pop(key).to(learner.device, copy=True) for name, key in head_keys.items()})
    # `folded` also hands back the base's unchanged weights, which need no copy.
    prepare_to_write(present[name] for name, own in weights.items() if own.data_ptr() != present[name].data_ptr())
    learner.load_state_dict(weights, strict=False)
