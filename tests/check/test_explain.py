import json
import re

import pytest

from neuron_kit.codes import readable_names
from neuron_kit.knowledge.pages import FOLDER, find_page

EXAMPLE = re.compile(r"(?:With `([^`]+)`:\n\n)?```python\n(.*?)```", re.DOTALL)


def examples(code):
    failing, corrected = EXAMPLE.findall(find_page(code).text)
    return failing, corrected


def test_every_code_has_a_page_and_every_page_a_code():
    assert {page.stem for page in FOLDER.iterdir()} == set(readable_names())


@pytest.mark.parametrize("code", readable_names())
def test_a_pages_example_gives_its_code_and_no_other(code, check, tmp_path):
    options, text = examples(code)[0]
    (tmp_path / "k.py").write_text(text, encoding="utf-8")
    outcome = check("k.py", *options.split())
    assert set(outcome.codes) == {code}
    if "# <-" in text:
        assert outcome.lines[0].endswith(f"# <- {code}")


@pytest.mark.parametrize("code", readable_names())
def test_a_pages_corrected_example_passes_in_silence(code, check, tmp_path):
    options, text = examples(code)[1]
    (tmp_path / "k.py").write_text(text, encoding="utf-8")
    outcome = check("k.py", *options.split())
    assert (outcome.statuses, outcome.diagnostics) == (["passed"], [])


@pytest.mark.parametrize("spelling", ["NKI201", "nki201", "201", "too-many-partitions"])
def test_a_page_is_found_by_code_or_name(kit, spelling):
    result = kit("explain", spelling)
    assert result.stdout.startswith("# NKI201 (too-many-partitions): A tile has more than 128")


def test_without_a_code_all_are_listed(kit):
    listed = json.loads(kit("explain", "--format", "json").stdout)["codes"]
    assert {entry["code"]: entry["name"] for entry in listed} == readable_names()


def test_an_unknown_code_is_wrong_usage_with_a_suggestion(kit):
    result = kit("explain", "too-many-partition")
    assert result.returncode == 2
    assert "did you mean `too-many-partitions`?" in result.stderr
