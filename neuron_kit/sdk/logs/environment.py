"""Faults that no edit of a kernel can cure, known by their wording."""

from __future__ import annotations

import re

_CURES = {
    r"cannot open shared object file|error while loading shared libraries|undefined symbol: "
    r"|binary incompatibility|compiled using NumPy 1|Exec format error|bad interpreter"
    r"|GLIBC(?:XX)?_[\d.]+' not found": (
        "a system library is missing or does not match: install it, or add it to LD_LIBRARY_PATH"
    ),
    r"can't open file '[^']*/None'|command not found|neuron[\w-]*: not found"
    r"|neuronx?-cc (?:compilation )?failed with (?:exit code )?12[67]\b"
    r"|No such file or directory: '(?:lib)?neuron[\w-]*'|neuronx-cc (?:is )?not (?:found|instal)": (
        "a program is not on PATH: activate the SDK's environment, so that its `bin` comes first"
    ),
    r"WRONG PACKAGE|module 'nki' has no attribute 'jit'": (
        "this is PyPI's placeholder: install the real package from AWS's Neuron repository"
    ),
    r"nki\.runtime is not available|No module named '(?!nki\.)": (
        "install the missing package in the environment that runs the kernel"
    ),
    r"Cores?(?:\(s\))? not available|NRT_EXEC_NC_BUSY|NERR_RESOURCE_NC|insuffici?ent NCs"
    r"|(?:Device or resource|cores?(?: is| are)?) busy|cores are not contiguous": (
        "another process holds the NeuronCores: find it with `neuron-ls`, or choose free cores "
        "with NEURON_RT_VISIBLE_CORES"
    ),
    r"Neuron Driver|neuron(?:x)?-dkms|No neuron devices?|Could not open the nd|/dev/neuron"
    r"|Cannot find Neuron devices|runtime (?:could not|cannot) be initialized|\bnrt_init\b"
    r"|HAL init failed|HW ERROR|NRT_(?:EXEC_)?HW_ERR": (
        "the runtime cannot start: check with `neuron-ls` that the driver is loaded and the "
        "device is visible and free"
    ),
    r"NEFF arch|NEFF version mismatch|NRT_UNSUPPORTED_NEFF_VERSION|Unsupported NEFF"
    r"|incompatible model|Unsupported hardware operator": (
        "the NEFF was built for another chip or a newer runtime: compile for this instance, or "
        "update the runtime"
    ),
    r"No space left on device|Disk quota exceeded|Read-only file system|Permission denied"
    r"|Too many open files|Resource temporarily unavailable|can't start new thread"
    r"|Input/output error|Stale file handle|File size limit exceeded|No usable temporary dir": (
        "free some space, or correct the permissions or limits"
    ),
    r"forcibly killed|^Killed$|\d Killed\b|std::bad_alloc|Cannot allocate memory|^MemoryError"
    r"|died with <Signals\.SIG(?:KILL|TERM)|ArrayMemoryError|Unable to allocate [\d.]+ [KMGT]iB for"
    r"|neuronx?-cc (?:compilation )?failed with (?:exit code )?(?:-9|-15|137|143)\b": (
        "the process was killed or ran out of host memory: use a larger machine, or add swap"
    ),
    r"Got a cached failed neff|compilation error for this graph in the previous run": (
        "an earlier failure was cached: add `--retry_failed_compilation` to NEURON_CC_FLAGS"
    ),
}
_PATTERNS = [(re.compile(pattern, re.IGNORECASE), cure) for pattern, cure in _CURES.items()]


def cure_for(text: str) -> str | None:
    return next((cure for pattern, cure in _PATTERNS if pattern.search(text)), None)
