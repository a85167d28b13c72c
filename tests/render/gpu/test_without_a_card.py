"""What can be checked of the GPU renderer anywhere: its results in Triton's interpreter, and that it compiles."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from support.devices import IS_INTERPRETED

pytestmark = pytest.mark.skipif(
    IS_INTERPRETED or not all(map(importlib.util.find_spec, ("triton", "nvidia", "nvidia.nvimgcodec"))),
    reason="needs Triton and nvImageCodec",
)


def test_the_renderers_tests_pass_in_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(Path(__file__).parent)]
    run = subprocess.run(command, env={**os.environ, "TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-6000:] + run.stderr[-2000:]
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 50


@pytest.mark.parametrize(("capability", "dtype"), [(80, "uint8"), (80, "float16"), (90, "float32"), (90, "bfloat16")])
def test_the_kernel_compiles_once_for_all_batches_and_spills_nothing(capability, dtype, tmp_path, monkeypatch):
    import triton
    from triton.backends.compiler import GPUTarget

    from feedline.render.gpu.kernel import paint
    from feedline.render.gpu.painting import TILE

    # Only the card's name is made up. From the arguments to the machine code, this is the way of a real launch.
    card = SimpleNamespace(
        get_current_device=lambda: f"sm_{capability}",
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", card)
    table, value_type = torch.zeros(64, dtype=torch.float64), getattr(triton.language, dtype)
    batches = [(table, table[14:], 0, 1), (table, table[28:], 4, 16), (table[1:], table[3:], 1, 49)]
    (kernel,) = {paint.warmup(*batch, value_type, *TILE, grid=(1,)) for batch in batches}
    cubin = tmp_path / "paint.cubin"
    cubin.write_bytes(kernel.asm["cubin"])
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin], text=True)
    used = {name: int(amount) for name, amount in re.findall(r"(\w+):(\d+)", usage)}
    assert used["REG"] <= 96
    assert used["STACK"] == used["LOCAL"] == 0
