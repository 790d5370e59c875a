"""What a new user does first, run by the Python of a read-only install. See .ci/wheel."""

import json
import os
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

QTRAIL = Path(sys.executable).with_name("qtrail")
PACKAGE, SOURCE = Path(str(files("qtrail"))), Path(__file__).parents[1] / "src" / "qtrail"


def content(folder):
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths if path.is_file()}


def compare():
    printed = subprocess.check_output([QTRAIL, "compare", "--json", "--report", "report.html"])
    return json.loads(printed)["agents"][0]


assert PACKAGE.is_relative_to(sys.prefix)
assert not os.access(PACKAGE, os.W_OK)
assert content(PACKAGE) == content(SOURCE), content(PACKAGE) ^ content(SOURCE)

first, second = compare(), compare()
assert first["success_rate"] == second["success_rate"] > 0.8
assert list(Path(os.environ["XDG_CACHE_HOME"]).rglob("*.nbc")), "Nothing compiled was kept."

command = [QTRAIL, "lab", "--no-browser", "--port", "0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as lab:
    try:
        address = re.search(r"http://\S+", lab.stdout.readline())[0]
        fetch = build_opener(ProxyHandler({})).open
        page = fetch(address, timeout=60).read().decode()
        script = re.search(r'<script[^>]* src="([^"]+)"', page)[1]
        assert fetch(urljoin(address, script)).read()
    finally:
        lab.terminate()
print(f"qtrail works from a read-only install on Python {sys.version.split()[0]}.")
