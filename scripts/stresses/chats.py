"""A Kiro chat, a Claude Code chat and a person at a terminal each edit a kernel, all at once."""

from concurrent.futures import ThreadPoolExecutor

from stresses._project import GOOD, Project, partitions_in, require

TURNS = 20


def run(project: Project) -> str:
    kiro, claude, person = project.populate(3)
    project.start()
    project.open_view()
    project.sample_memory()
    with ThreadPoolExecutor() as pool:
        users = [
            pool.submit(_chat, project, kiro, "", "PostFileSave"),
            pool.submit(_chat, project, claude, "claude-", "PostToolUse"),
            pool.submit(_terminal, project, person),
        ]
        for user in users:
            user.result()
    project.check_view()
    return f"{TURNS} turns each"


def _chat(project: Project, name: str, prefix: str, after_edit: str) -> None:
    def fire(event: str) -> set[int]:
        edit = {"file_path": name}
        return partitions_in(project.hook(prefix + event, name, tool_input=edit, **edit))

    fire("SessionStart")
    outdated: set[int] = set()
    for turn in range(TURNS):
        require(outdated.isdisjoint(fire("UserPromptSubmit")), f"a stale verdict on {name}")
        fire("PreToolUse")
        own = {project.save(name, broken=turn % 3 != 2)} - {GOOD}
        heard = fire(after_edit)
        require(heard == (own if prefix else set()), f"editing {name} gave {heard}, not {own}")
        heard = fire("Stop")
        require(heard == own, f"Stop held {heard} against the author of {name}, not {own}")
        outdated |= own


def _terminal(project: Project, name: str) -> None:
    for turn in range(TURNS):
        partitions = project.save(name, broken=turn % 2 == 0)
        require(project.status().get(name) == partitions, f"`status` is stale on {name}")
