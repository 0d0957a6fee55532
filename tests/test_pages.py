"""Weights that are mapped from a file."""

import sys

import pytest
import torch

from robustqa.encoder.pages import prepare_to_write


@pytest.mark.skipif(sys.platform != "linux", reason="other systems may hide a file's later changes from any mapping")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_prepared_weights_keep_their_values_and_part_from_their_file(tmp_path, dtype):
    values, path = torch.arange(50_000.0).to(dtype), tmp_path / "weights"
    path.write_bytes(saved := values.view(torch.uint8).numpy().tobytes())
    # Neither starts at the start of a page.
    prepared, other = (torch.from_file(str(path), False, len(values), dtype=dtype)[999:] for _ in range(2))
    prepare_to_write([torch.nn.Parameter(prepared), torch.tensor(1.0), torch.zeros(0)])
    assert path.read_bytes() == saved
    with path.open("r+b") as file:
        file.write(bytes(len(saved)))
    assert not other.any() and torch.equal(prepared, values[999:])
