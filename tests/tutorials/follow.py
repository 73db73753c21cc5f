"""Follow a page as its reader would, in a workspace.

A block with `file=PATH` is saved there or, if it is a diff, applied. An `sh` block is run, and must
exit with 0 or its `exit=`. A `text` block is the output of the command before it, in which `...`
stands for any text.
"""

import re
import subprocess


def page_faults(page, workspace, run):
    """Stops at the first command that goes wrong, since the later ones build on it."""
    output = ""
    for block in page.blocks():
        if block.language == "diff":
            file = workspace / block.options["file"]
            old, new = (_side(block.source, sign) for sign in "-+")
            if file.read_text().count(old) != 1:
                yield f"{block.place}: the diff does not fit {file.name} in one place"
                return
            file.write_text(file.read_text().replace(old, new))
        elif "file" in block.options:
            file = workspace / block.options["file"]
            file.parent.mkdir(exist_ok=True)
            file.write_text(block.source)
        elif block.language == "sh":
            status, output = run(block.source)
            if status != int(block.options.get("exit", 0)):
                yield f"{block.place}: exited with {status}:\n{output}"
                return
        elif block.language != "text":
            yield f"{block.place}: nothing runs a block of `{block.language}`"
        elif not shows(block.source, output):
            yield f"{block.place}: the output is now:\n{output}"


def shows(shown, output):
    parts = re.split(r"(?m)(^\.\.\.\n|\.\.\.)", shown)
    wild = {"...\n": r"(?:.*\n)*", "...": r".*"}
    return bool(re.fullmatch("".join(wild.get(part, re.escape(part)) for part in parts), output))


def shell(workspace):
    def run(source):
        result = subprocess.run(
            ["sh", "-ec", source],
            cwd=workspace,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        return result.returncode, result.stderr * (result.returncode > 1) + result.stdout

    return run


def _side(diff, sign):
    return "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] in (sign, " "))
