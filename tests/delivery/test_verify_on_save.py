"""From a save to the simulator's verdict at the agent."""

import json

import pytest
from play_kiro import Chat, save
from watched import BROKEN, GOOD

pytestmark = pytest.mark.usefixtures("no_logged_failure")

RIGHT = GOOD + "\n\ndef copy_reference(x):\n    return x\n"
WRONG = RIGHT.replace("return x\n", "return x * 2\n")


@pytest.fixture
def chat(workspace, open_chat):
    with (workspace / "neuron-kit.yaml").open("a") as config:
        config.write("verify_on_save: true\n")
    return open_chat()


@pytest.fixture
def settled(kit, workspace, reviewed):
    def wait():
        reviewed()
        return json.loads(kit("status", "--format", "json", cwd=workspace).stdout)

    return wait


def verdicts(status):
    return {each["file"]: (each["status"], each["checked_by"]) for each in status["kernels"]}


def test_stop_gives_the_agent_a_wrong_result_and_the_next_prompt_its_fix(chat):
    chat.write("k.py", WRONG)
    reason = chat.stop()
    assert "NKI701" in reason and "--> k.py:" in reason
    assert "verify FILE" in reason and "compile FILE" not in reason
    chat.write("k.py", RIGHT)
    assert chat.stop() == ""
    heard = chat.prompt()
    assert "fixed: k.py" in heard
    assert "simulator accepted `copy`" in heard


def test_nothing_is_verified_unless_the_workspace_asks(workspace, settled):
    chat = Chat(workspace)
    chat.write("k.py", WRONG)
    assert chat.stop() == ""
    assert verdicts(settled())["k.py"] == ("passed", ["kit"])


def test_kernels_with_errors_or_no_reference_keep_the_checks_verdict(chat, settled):
    chat.write("bare.py", GOOD)
    chat.write("broken.py", BROKEN + RIGHT.removeprefix(GOOD))
    chat.stop()
    status = settled()
    assert verdicts(status) == {"bare.py": ("passed", ["kit"]), "broken.py": ("failed", ["kit"])}
    assert {found["file"] for found in status["diagnostics"]} == {"broken.py"}


def test_a_change_to_the_references_own_file_verifies_again(chat, workspace, settled):
    chat.write("formulas.py", "def same(x):\n    return x\n")
    chat.write("k.py", GOOD + "\n\nfrom formulas import same\n\ncopy_reference = same\n")
    assert chat.stop() == ""
    assert verdicts(settled())["k.py"] == ("passed", ["kit", "simulator"])
    chat.write("formulas.py", "def same(x):\n    return -x\n")
    assert "k.py" in chat.stop()


def test_a_reference_may_not_write_files_on_save(chat, workspace, settled):
    written = workspace / "written.txt"
    chat.write("k.py", RIGHT.replace("return x\n", f"open({str(written)!r}, 'w')\n    return x\n"))
    chat.stop()
    status = settled()
    assert not written.exists()
    assert verdicts(status)["k.py"] == ("passed", ["kit"])
    assert [found["severity"] for found in status["diagnostics"]] == ["note"]


def test_status_shows_what_a_plain_verify_found_until_a_source_changes(workspace, kit, settled):
    save(workspace / "formulas.py", "def same(x):\n    return x\n")
    save(workspace / "k.py", GOOD + "\n\nfrom formulas import same\n\ncopy_reference = same\n")
    save(workspace / "wrong.py", WRONG)
    assert kit("verify", "wrong.py", "--atol", "1000", cwd=workspace).returncode == 0
    assert kit("verify", "k.py", cwd=workspace).returncode == 0
    checked, compared = ("passed", ["kit"]), ("passed", ["kit", "simulator"])
    assert verdicts(settled()) == {"k.py": compared, "wrong.py": checked}
    save(workspace / "formulas.py", "def same(x):\n    return -x\n")
    assert verdicts(settled())["k.py"] == checked
