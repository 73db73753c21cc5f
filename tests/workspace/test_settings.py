import json
import random
import re
from dataclasses import replace

import pytest

from neuron_kit.workspace import jsonc
from neuron_kit.workspace.changes import apply_changes
from neuron_kit.workspace.entries import EDITOR_TASK
from neuron_kit.workspace.manifest import Manifest
from neuron_kit.workspace.settings import plan_entry, plan_entry_removal

COMMENTED = """\
// Our tasks, café
{
\t"version": "2.0.0", /* keep */
\t"tasks": [ // first
\t\t{"label": "build", "command": "curl http://example.test/*"}, // last
\t],
}
"""


@pytest.fixture
def tasks(workspace):
    (workspace / ".vscode").mkdir()
    return workspace / EDITOR_TASK.path


def merge(workspace, entry=EDITOR_TASK, old=None):
    new = Manifest()
    apply_changes(workspace, plan_entry(workspace, entry, old or Manifest(), new))
    return new


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(item in rest for item in part)


@pytest.mark.parametrize(
    "original",
    [
        COMMENTED.encode(),
        COMMENTED.replace("\n", "\r\n").encode("utf-8-sig"),
        COMMENTED.encode("latin-1"),
        b'{"version":"2.0.0","tasks":[{"label":"a"}]}',
        b'{"tasks": []}',
        b'{\n  "version": "2.0.0"\n}\n',
        b"{}",
        b"// nothing yet",
        b"",
    ],
)
def test_the_task_is_added_and_removed_without_a_byte_lost(workspace, tasks, original):
    tasks.write_bytes(original)
    manifest = merge(workspace)
    assert is_subsequence(original, tasks.read_bytes())
    assert EDITOR_TASK.value in jsonc.parse(tasks.read_text(errors="replace")).value["tasks"]
    apply_changes(workspace, plan_entry_removal(workspace, EDITOR_TASK, manifest))
    assert tasks.read_bytes() == original


def test_an_untouched_task_is_updated_in_place(workspace, tasks):
    tasks.write_text(COMMENTED)
    old = merge(workspace, replace(EDITOR_TASK, value={"label": EDITOR_TASK.name}))
    merge(workspace, old=old)
    found = jsonc.parse(tasks.read_text()).value["tasks"]
    assert found == [EDITOR_TASK.value, jsonc.parse(COMMENTED).value["tasks"][0]]


@pytest.mark.parametrize("edit", ['"always"', '"never" /* mine */'])
def test_an_edited_task_survives_update_and_uninstall(kit, workspace, tasks, edit):
    kit("init", workspace)
    edited = tasks.read_text().replace('"never"', edit)
    tasks.write_text(edited)
    for command in ("init", "uninstall"):
        assert "kept .vscode/tasks.json" in kit(command, workspace).stdout
        assert tasks.read_text() == edited


def test_a_task_that_the_user_added_to_our_file_survives_uninstall(kit, workspace, tasks):
    kit("init", workspace)
    document = json.loads(tasks.read_text())
    document["tasks"].append({"label": "mine"})
    tasks.write_text(json.dumps(document, indent=4))
    kit("uninstall", workspace)
    assert json.loads(tasks.read_text())["tasks"] == [{"label": "mine"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n"tasks": [\n', "line 3"),
        (b'{"tasks": {}}', "not a list"),
        (b"[" * 5000, "nested"),
        ("{}".encode("utf-16"), "line 1"),
    ],
    ids=["cut short", "wrong type", "deep", "utf-16"],
)
def test_a_file_that_cannot_be_read_is_left_alone(kit, workspace, tasks, content, cause):
    tasks.write_bytes(content)
    result = kit("init", workspace)
    assert result.returncode == 0
    assert re.search(f"kept .vscode/tasks.json.*{cause}", result.stdout)
    assert tasks.read_bytes() == content


def test_removal_undoes_insertion_in_any_layout():
    chance = random.Random(1)

    def gap():
        return chance.choice(["", " ", "\n", "\n\t", " // ], x\n", '/* ", */', "\n\n  "])

    for _ in range(1000):
        values = chance.choices([1, "a//b", {"k": [None]}, [], '"/*'], k=chance.randrange(4))
        body = ",".join(gap() + json.dumps(value) + gap() for value in values)
        text = f"{gap()}[{body}{chance.choice(['', ',']) if values else ''}{gap()}]{gap()}"
        inserted = jsonc.insert(text, [], {"new": [1]})
        assert jsonc.parse(inserted).value == [{"new": [1]}, *values]
        assert jsonc.remove(inserted, [0]) == text
        for index in range(len(values)):
            removed = jsonc.remove(text, [index])
            assert jsonc.parse(removed).value == values[:index] + values[index + 1 :]
            assert removed.count("// ], x") == text.count("// ], x")
