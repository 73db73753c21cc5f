"""The stand-in's back end. It reads what the stand-in's front end wrote."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from standin import SETTINGS, record

TICKET = (
    " - Please open a support ticket at https://github.com/aws-neuron/aws-neuron-sdk/issues/new"
)


def fail(message):
    line = f"2026-10-20T10:00:00Z ERROR 4242 [neuronxcc.driver.CommandDriver]: {message}{TICKET}\n"
    Path("log-neuron-cc.txt").write_text(line * 2)
    sys.exit(70)


if "--version" in sys.argv:
    print(f"NeuronX Compiler version {SETTINGS['neuronx_cc']}", file=sys.stderr)
    sys.exit(0)

kernel = json.loads(sys.stdin.read())
record("compile", **kernel)
mode, _, argument = kernel["mode"].partition(" ")
if os.listdir():
    fail("[NCC_IDRV077] The artifacts directory is not empty")
if mode == "missing-library":
    print(
        "walrus_driver: error while loading shared libraries: libarchive.so.13: "
        "cannot open shared object file: No such file or directory",
        file=sys.stderr,
    )
    sys.exit(70)
if mode == "hang":
    child = subprocess.Popen(["sleep", "600"])
    record("hang", pids=[os.getppid(), os.getpid(), child.pid])
    child.wait()
if mode == "slow":
    time.sleep(float(argument))
if mode == "garbage":
    sys.exit("the walrus has left the building")
if mode == "ncc":
    fail(
        f'(TensorCopy: I-7)Source Kernel "{kernel["name"]}"File "{kernel["file"]}",'
        f"line {kernel['line']} [INTERNAL_ERROR] [NCC_IBIR158] Access pattern out of bounds"
    )
if mode == "overflow":
    fail(
        "[INTERNAL_ERROR] [NCC_INLA001] Unhandled exception with message: "
        "Allocated memory out of bound {_mem_0}@SB<0,0>(128x240000)"
    )
if not kernel["returns"]:
    fail("[INTERNAL_ERROR] [NCC_INKI003] Insufficient number of outputs")
Path("log-neuron-cc.txt").write_text("Time-aware simulation time: 12000\n")
if mode != "no-neff":
    Path("kernel.neff").write_text(f"NEFF {json.dumps(kernel)}")
