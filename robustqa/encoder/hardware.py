"""Where the encoder runs, and in which precision."""

import os
import platform
from dataclasses import dataclass, field

import torch
from accelerate import PartialState

from robustqa.encoder.team import Team
from robustqa.errors import InputError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str
    team: Team = field(default_factory=Team)

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto", together: bool = False) -> "Hardware":
        """By default accelerate's device, with bf16 only where it is native: emulated, it is slower than fp32.

        `together` shares the work with the job's other processes, which must all make the same calls.
        """
        if device not in ("auto", "cpu", "cuda") or precision not in ("auto", "bf16", "fp32"):
            raise InputError(f"device {device!r}, precision {precision!r}: use auto, cpu or cuda; auto, bf16 or fp32")
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError("--device cuda: PyTorch finds no CUDA device")
        launched = int(os.environ.get("WORLD_SIZE", 1)) > 1
        if launched and device != "cpu" and torch.backends.mps.is_available():
            raise InputError(
                "several processes cannot share Apple's GPU, and would each train alone; run one, or pass --device cpu"
            )
        # Unless told that they are on the CPU, accelerate leaves launched processes unaware of each other.
        state = PartialState(cpu=launched and (device == "cpu" or not torch.accelerator.is_available()))
        chosen = state.device if device in ("auto", state.device.type) else torch.device(device)
        if precision == "auto":
            precision = "bf16" if has_native_bf16(chosen) else "fp32"
        return cls(chosen, precision, Team(state.process_index, state.num_processes) if together else Team())

    def autocast(self) -> torch.autocast:
        """Enter anew for each forward pass: autocast keeps its casts of the weights until it exits."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def __str__(self) -> str:
        if self.device.type == "cuda":
            return f"{torch.cuda.get_device_name(self.device)}, {self.precision}"
        if self.device.type == "cpu":
            name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
            return f"{name}, {torch.get_num_threads()} threads, {self.precision}"
        return f"{self.device}, {self.precision}"


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
