"""Only the compiler's own refusal fails a kernel, and only its success passes one."""

import json

import pytest

from neuron_kit.sdk.logs import parse_log

KERNEL = """\
import nki
import nki.language as nl

# inputs: x=float32[128,512]
@nki.jit
def same(x):
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    nki.isa.dma_copy(dst=out, src=x)
    return out
"""


@pytest.fixture
def compile_with(kit, standin_sdk, tmp_path):
    """Compile with a stand-in that has `patch` at the end of one of its modules."""

    def run(module, patch):
        file = standin_sdk.packages / "nki" / module
        file.write_text(f"{file.read_text()}\n{patch}\n")
        (tmp_path / "k.py").write_text(KERNEL)
        result = kit("compile", "k.py", "--sdk", standin_sdk.root, "--format", "json")
        return result.returncode, json.loads(result.stdout)["kernels"][0]

    return run


@pytest.mark.parametrize(
    "patch",
    [
        "StandaloneKernel._execute = Kernel._execute",
        "StandaloneKernel.__call__ = lambda self, **_: "
        "open(self._compile_opts().artifacts_dir + '/scratch', 'w').close()",
    ],
    ids=["imports the absent runtime", "keeps the NEFF in memory"],
)
def test_a_good_kernel_compiles_when_the_first_route_misbehaves(patch, compile_with):
    code, kernel = compile_with("framework/compiled.py", patch)
    assert (code, kernel["checked_by"]) == (0, ["kit", "neuronx-cc"])


def test_a_neff_left_by_a_failed_compiler_is_no_success(compile_with, standin_sdk):
    standin_sdk.configure(routes=[])
    patch = (
        "def fail(*_): raise RuntimeError('neuronx-cc compilation failed with exit code 70')\n"
        "Kernel._execute = fail"
    )
    code, kernel = compile_with("framework/kernel.py", patch)
    assert (code, kernel["neff"]) == (1, None)


def test_a_killed_sdk_is_no_verdict(compile_with):
    patch = "def build(*_): os.kill(os.getpid(), signal.SIGKILL)"
    code, kernel = compile_with("compiler/pipeline.py", patch)
    assert (code, kernel["status"], kernel["checked_by"]) == (2, "passed", ["kit"])


@pytest.mark.parametrize(
    "message",
    [
        "BlockingIOError: [Errno 11] Resource temporarily unavailable",
        "RuntimeError: can't start new thread",
        "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 64.0 GiB for an array",
        "OSError: [Errno 5] Input/output error",
        "OSError: [Errno 8] Exec format error: 'neuronx-cc'",
        "ValueError: numpy.dtype size changed, may indicate binary incompatibility",
        "subprocess.CalledProcessError: Command 'neuronx-cc' died with <Signals.SIGKILL: 9>.",
        "NCCError: neuronx-cc compilation failed with exit code -9",
        "NCCError: neuronx-cc compilation failed with exit code 127",
    ],
)
def test_a_fault_of_the_host_under_the_users_frame_is_the_environments(message):
    log = f'Traceback (most recent call last):\n  File "/w/k.py", line 9, in k\n    x\n{message}\n'
    assert parse_log(log.encode().splitlines(True), failed=True)[0].blame == "environment"
