"""What can be checked of the GPU renderer anywhere: its results in Triton's interpreter, and that it compiles."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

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
def test_the_kernel_compiles_without_spilling_registers(capability, dtype, tmp_path):
    import triton
    from triton.backends.compiler import GPUTarget

    from feedline.render.gpu.kernel import paint
    from feedline.render.gpu.painting import TILE

    constants = {"value_type": getattr(triton.language, dtype), "rows": TILE[0], "columns": TILE[1]}
    signature = {"outputs": "*fp64", "layers": "*fp64", "edge_count": "i32", "tiles_per_output": "i32"}
    source = triton.compiler.ASTSource(paint, signature | dict.fromkeys(constants, "constexpr"), constants)
    cubin = tmp_path / "paint.cubin"
    cubin.write_bytes(triton.compile(source, target=GPUTarget("cuda", capability, 32)).asm["cubin"])
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin], text=True)
    used = {name: int(amount) for name, amount in re.findall(r"(\w+):(\d+)", usage)}
    print(used)
    assert used["REG"] <= 96
    assert used["STACK"] == used["LOCAL"] == 0
