"""What a chat must hear where the kit can store nothing."""

from stresses._project import Project, partitions_in, require

TURNS = 10


def converse(project: Project, name: str) -> None:
    """A watcher remembers the chat. Without one, errors are still heard, and Stop never loops."""
    for _ in range(TURNS):
        project.save(name, broken=True)
        project.prompt(name)
        require(not partitions_in(project.prompt()), "an error was told twice")
        project.hook("PreToolUse")
        own = project.save(name, broken=True)
        project.hook("PostFileSave", file_path=name)
        require(partitions_in(project.hook("Stop")) == {own}, "Stop missed the agent's error")
        require(not project.hook("Stop"), "Stop continued a turn twice for one error")
    project.check_status()
    project.stop()
    project.save(name, broken=True)
    project.prompt(name, "NEURON_KIT_WATCHER=off")
    project.start()
