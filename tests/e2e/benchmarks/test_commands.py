import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
DOCUMENTED_MODULES = {
    module
    for path in ROOT.glob("docs/*.md")
    for module in re.findall(r"-m (benchmarks\.\w+)", path.read_text())
}


@pytest.mark.parametrize("module", sorted(DOCUMENTED_MODULES))
def test_documented_benchmark_prints_help(module):
    output = subprocess.check_output([sys.executable, "-m", module, "--help"], cwd=ROOT, text=True)

    assert output.startswith("usage:")
