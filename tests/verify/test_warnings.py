SPILLS = """\
import nki
import nki.language as nl


# inputs: x=float32[128,65536]
@nki.jit
def copy(x):
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    tiles = [nl.load(x[:, start : start + 8192]) for start in range(0, 65536, 8192)]
    for number, tile in enumerate(tiles):
        nl.store(out[:, number * 8192 : (number + 1) * 8192], tile)
    return out


def copy_reference(x):
    return x
"""


def test_a_pass_shows_the_checks_warnings(kit, tmp_path):
    (tmp_path / "k.py").write_text(SPILLS)
    result = kit("verify", "k.py")
    assert result.returncode == 0
    assert result.stdout.count("warning[NKI502]") == 1
    assert "passed: k.py:copy" in result.stdout
