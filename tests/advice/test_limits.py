"""What is said when no single engine limits a kernel."""

import pytest

from neuron_kit.profile.advice import advise
from neuron_kit.profile.estimated import headline
from neuron_kit.profile.profile import ENGINES, Profile, active_time_key

TRANSPOSING = {"adjusted_hardware_flops": 1e9, "adjusted_transpose_flops": 4e8}


def profile(busy_us, **figures):
    times = {active_time_key(engine): busy_us.get(engine, 0) / 1e6 for engine in ENGINES}
    return Profile("k", "measured", {"total_time": 100e-6, **times, **figures})


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_that_mostly_waits_is_not_called_the_bottleneck(engine):
    assert headline(profile({engine: 8})).endswith("bottleneck overhead")
    assert headline(profile({engine: 60})).endswith(f"bottleneck {engine}")


@pytest.mark.parametrize("other", ["scalar", "vector", "gpsimd"])
def test_waste_is_named_when_an_equally_busy_engine_hides_the_gain(other):
    advice = advise(profile({"tensor": 64, other: 65}, total_exec_time=67e-6, **TRANSPOSING))
    assert [one.id for one in advice.recommendations] == ["tensor-transposes"]
    assert advice.recommendations[0].speedup < 1.03
    assert "about equally busy" in " ".join(advice.notes)


def test_waste_on_an_engine_with_time_to_spare_is_left_alone():
    busy = {"tensor": 20, "scalar": 65, "vector": 64}
    assert not advise(profile(busy, total_exec_time=67e-6, **TRANSPOSING)).recommendations
