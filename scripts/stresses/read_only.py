"""The workspace is mounted read-only, and changes through another mount, as in a container."""

from stresses._namespace import mount_again, unmount
from stresses._project import Project
from stresses._turns import TURNS, converse


def run(project: Project) -> str:
    name, *_ = project.populate(5)
    project.writable = project.root.with_suffix(".writable")
    project.writable.mkdir()
    for place in (project.writable, project.root):
        mount_again(project.root, place, read_only=place == project.root)
        project.cleanup.callback(unmount, place)
    project.expected_failure = "Read-only file system"
    project.start()
    project.sample_memory()
    converse(project, name)
    return f"{TURNS} turns"
