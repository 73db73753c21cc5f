import subprocess
import sys

import pytest

from neuron_kit.load.guard import Refused, guarded


@pytest.mark.parametrize(
    "code",
    [
        "open('new', 'w')",
        "open('kept', 'r+')",
        "import pathlib; pathlib.Path('kept').write_text('')",
        "import os; os.open('new', os.O_CREAT)",
        "import os; os.remove('kept')",
        "import os; os.rename('kept', 'new')",
        "import os; os.makedirs('new')",
        "import os; os.system('touch new')",
        "import subprocess; subprocess.run(['touch', 'new'])",
        "import multiprocessing.util as u; u.spawnv_passfds(b'/bin/sh', ['sh', '-c', '>new'], ())",
        "import socket; socket.socket()",
        "try: open('new', 'w')\nexcept Exception: pass",
    ],
)
def test_side_effects_are_refused(project, code):
    kept = project.write("kept", "text")
    with pytest.raises(Refused, match="does not allow"), guarded():
        exec(code, {})
    assert list(project.root.iterdir()) == [kept]
    assert kept.read_text() == "text"


def test_reading_is_allowed_and_the_guard_lifts(project):
    kept = project.write("kept", "text")
    with guarded():
        assert kept.read_text() == "text"
    subprocess.run(["touch", "new"], check=True)
    assert (project.root / "new").exists()


def test_the_loader_needs_only_the_standard_library(pytestconfig):
    code = "import neuron_kit.load.loader, neuron_kit.load.kernels"
    subprocess.run([sys.executable, "-S", "-E", "-c", code], cwd=pytestconfig.rootpath, check=True)
