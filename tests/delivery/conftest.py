import pytest

from neuron_kit.feedback.control import stop_watcher


@pytest.fixture
def workspace(tmp_path, kit):
    """A deployed workspace with an awkward path. Its watcher ends with the test."""
    folder = tmp_path.resolve() / "my projé"
    folder.mkdir()
    result = kit("init", folder)
    assert result.returncode == 0, result.stderr
    yield folder
    stop_watcher(folder)


@pytest.fixture
def no_logged_failure(user_home):
    """Hooks swallow their own failures, so silence alone proves nothing."""
    yield
    log = user_home / "failures.jsonl"
    assert not log.exists(), log.read_text()
