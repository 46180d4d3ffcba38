"""A 300-megapixel scan decodes well within the memory limit."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.support.image_files import convert_to_vips

COLOUR = (200, 30, 60)
# VmHWM, because getrusage would count the peak of the process that forked this one.
DECODE_SCRIPT = r"""
import json, re, sys
from pathlib import Path
from retrieval.decoding import decode
pixels = decode(Path(sys.argv[1]), 1600).pixels
peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
print(json.dumps([pixels.size, pixels.getpixel((1599, 1199)), peak]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("name", "options", "max_bytes"),
    [
        ("scan.tif", {"compression": "deflate", "level": 1}, 400e6),
        ("scan.png", {"compression": 1}, 400e6),
        ("progressive.jpg", {"interlace": True}, 1300e6),
    ],
)
def test_300_megapixel_scan_decodes_in_bounded_memory(tmp_path, name, options, max_bytes):
    path = tmp_path / name
    scan = convert_to_vips(Image.new("RGB", (1, 1), COLOUR)).embed(0, 0, 20_000, 15_000, extend="copy")
    scan.write_to_file(path, **options)

    report = subprocess.check_output(
        [sys.executable, "-c", DECODE_SCRIPT, path], cwd=Path(__file__).parents[4]
    )

    size, corner, peak_bytes = json.loads(report)
    assert size == [1600, 1200]
    assert corner == pytest.approx(COLOUR, abs=3)
    assert peak_bytes < max_bytes
