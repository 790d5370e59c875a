"""`qtrail lab --phone` on a real interface, between two network namespaces made for the test."""

import os
import re
import signal
import subprocess
import sys

import pytest

PHONE = """
import json, sys
from http.client import HTTPConnection
from urllib.parse import urlsplit
from websockets.sync.client import connect

address = urlsplit(sys.argv[1])
for path in (address.path, "/"):
    (web := HTTPConnection(address.netloc)).request("GET", path)
    print(web.getresponse().status)
socket, origin = f"ws://{address.netloc}{address.path}socket", f"http://{address.netloc}"
with connect(socket, origin=origin, proxy=None) as line:
    line.recv()
    line.send('{"op": "step"}')
    print(json.loads(line.recv())["parts"]["figures"][0]["steps"])
"""


def ip(arguments):
    return subprocess.run(["ip", *arguments.split()], capture_output=True, text=True)


@pytest.fixture
def home_network(require):
    """The commands that run a program on the laptop and on the phone."""
    require("ip", "Install it with .ci/browser.")
    laptop, phone = names = [f"qtrail-{each}-{os.getpid()}" for each in ("laptop", "phone")]
    if (made := ip(f"netns add {laptop}")).returncode:  # No package can give this right.
        pytest.skip(f"Network namespaces are not allowed here: {made.stderr}")
    try:
        ip(f"netns add {phone}").check_returncode()
        ip(f"-n {laptop} link add wifi type veth peer name wifi netns {phone}").check_returncode()
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 192.168.7.{number}/24 dev wifi").check_returncode()
            ip(f"-n {name} link set wifi up").check_returncode()
        yield [["ip", "netns", "exec", name, sys.executable] for name in names]
    finally:
        for name in names:
            ip(f"netns delete {name}")


def test_a_phone_reaches_the_printed_address_and_nothing_else(home_network):
    laptop, phone = home_network
    command = [*laptop, "-m", "qtrail", "lab", "--phone", "--no-browser"]
    plain = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", env=plain) as lab:
        try:
            invitation = next(line for line in lab.stdout if "On a phone" in line)
            address = re.search(r"http://192\.168\.7\.1:8765/\S+", invitation)[0]
            said = subprocess.check_output([*phone, "-c", PHONE, address], text=True, timeout=120)
        finally:
            lab.send_signal(signal.SIGINT)
    assert said.split() == ["200", "403", "1"]
