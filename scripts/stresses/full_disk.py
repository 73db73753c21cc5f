"""The workspace's disk fills up under a running watcher, and is freed again."""

import contextlib
import shutil

from stresses._namespace import mount_small_disk, unmount
from stresses._project import Project, require
from stresses._turns import TURNS, converse


def run(project: Project) -> str:
    copy = shutil.copytree(project.root, project.root.with_suffix(".copy"))
    mount_small_disk(project.root, 8)
    project.cleanup.callback(unmount, project.root)
    shutil.copytree(copy, project.root, dirs_exist_ok=True)
    name, *_ = project.populate(5)
    project.start()
    project.sample_memory()
    filler = project.root / "filler"
    write = project.write

    def write_in_the_last_space(name: str, text: str, by_rename: bool = False) -> None:
        """The save takes no new block, and whatever the kit has freed is used up."""
        with contextlib.suppress(OSError), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))
        require(not shutil.disk_usage(project.root).free, "the disk did not fill")
        with (project.root / name).open("r+") as kernel:
            kernel.write(text)
            kernel.truncate()
        project.expect((project.saved, project.state()[1] | {name: text.encode()}))

    project.expected_failure = "No space left on device"
    project.write = write_in_the_last_space
    converse(project, name)
    project.write = write
    filler.unlink()
    project.save(name, broken=True)
    project.prompt(name)
    return f"{TURNS} turns with no free block"
