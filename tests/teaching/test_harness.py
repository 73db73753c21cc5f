"""The harness can fail: each kind of bad teaching is planted, and must be reported at its line."""

import sys

import pytest
from teaching import commands, ports
from teaching.examples import example_faults
from teaching.names import name_faults, option_faults, untested_blocks
from teaching.pages import Page

KERNEL = (commands.FIXTURES / "add.py").read_text()
TOO_TALL = KERNEL.replace("128, a.shape[0]", "130, a.shape[0]")


def static_faults(text):
    page = Page("p.md", text)
    return [*name_faults(page), *option_faults(page), *untested_blocks(page)]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("Call `nisa.softmax`.", "`nisa.softmax` does not exist"),
        ("Call nki.language.flatten_all.", "`nl.flatten_all` does not exist"),
        ("Pass `nisa.engine.matrix`.", "has no `matrix`"),
        ("Call `nisa.dma_copy(src=x, mask=m)`.", "has no parameter `mask`"),
        ("See NKI999.", "no code NKI999"),
        ("See NCC_ABCD999.", "no code NCC_ABCD999"),
        ("Use `neuron-nki-tuning`.", "no skill or agent neuron-nki-tuning"),
        ("Pass `--fastest`.", "no option --fastest"),
        ("```py\nx = 1\n```", "nothing runs a block of `py`"),
        ("```sh\nmake all\n```", "nothing runs `make all`"),
    ],
)
def test_a_name_that_does_not_exist_is_found(text, fault):
    (found,) = static_faults(f"# Title\n{text}\n")
    assert found.startswith("p.md:2: ") and fault in found


def test_lookalikes_pass():
    text = "`nl.mgrid` was removed.\nSee https://example.com/nki.isa.x.html, `nisa.*` or `verify`."
    assert static_faults(text) == [] and Page("p.md", text).commands() == []


def test_a_faulty_example_is_found(kit, tmp_path):
    blocks = {
        "sound": ("", KERNEL),
        "broken as promised": (" expect=NKI201", TOO_TALL),
        "broken": ("", TOO_TALL),
        "wrong": ("", KERNEL.replace("a + b", "a - b")),
        "unchecked": ("", KERNEL.replace("# inputs", "# shapes")),
        "not broken": (" expect=NKI201", KERNEL),
        "raises": ("", "import nki.language as nl\nnl.flatten_all\n"),
    }
    pages = [Page(name, f"```python{o}\n{source}```\n") for name, (o, source) in blocks.items()]
    blamed = {fault.partition(":")[0] for fault in example_faults(pages, kit, tmp_path)}
    assert blamed == set(blocks) - {"sound", "broken as promised"}


@pytest.mark.skipif(sys.platform != "linux", reason="the SDK runs on Linux")
def test_a_command_that_fails_is_found(kit, tmp_path, monkeypatch):
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    monkeypatch.chdir(workspace)
    commands.prepare(workspace, kit, tmp_path / "sdk")
    lines = [
        "`sh .kiro/neuron-kit/run check FILE`",
        "`sh .kiro/neuron-kit/run inspect FILE`",
        "`check FILE --inputs a=float32[4,4]`, which parses",
        "`neuron-kit docs tilling`",
        "`docs example layernorm`",
        "`recommend FILE --ai`",
        "```sql\nSELECT nonsense FROM Instruction\n```",
    ]
    taught = commands.distinct([Page("p.md", "\n".join(lines))], commands.bind)
    blamed = [fault.partition(": ")[0] for fault in commands.command_faults(taught, workspace)]
    assert blamed == [f"p.md:{number}" for number in range(2, 8)]

    (fault,) = ports.port_faults({("port", "status", ports.DIR, "--all"): "p.md:1"})
    assert "exited with 2" in fault
