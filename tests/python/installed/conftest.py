"""These test the packages as installed: `cargo xtask check-python` sees to that. With a GPU they run on it too."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[3]
sys.path.append(str(ROOT / "template/python"))

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    torch.manual_seed(0)
    return request.param


@pytest.fixture
def data():
    return ROOT / "examples/data"


@pytest.fixture
def python():
    """Runs a script in a process of its own."""

    def run(script, **options):
        return subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, timeout=120, check=False, **options
        )

    return run
