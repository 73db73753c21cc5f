from pathlib import Path


def test_the_example_that_setup_deploys_passes(kit):
    result = kit("verify", str(Path(__file__).parents[2] / "examples/starter"))
    assert result.returncode == 0, result.stdout + result.stderr
