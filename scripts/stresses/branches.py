"""git switches between branches that differ in kernels, folders and configuration."""

from stresses._project import Project

SWITCHES = 20
GIT = "git -c user.name=stress -c user.email=stress@example.invalid"


def run(project: Project) -> str:
    def commit(branch: str) -> None:
        command = f"{GIT} checkout -qb {branch} && {GIT} add -A && {GIT} commit -qm {branch}"
        project.bench.run(command, project.root)
        states[branch] = project.state()

    states = {}
    project.bench.run("git init -q", project.root)
    names = project.populate(20)
    commit("one")
    for name in [*names[:10], *(f"new/deep/k{number}.py" for number in range(5))]:
        project.save(name)
    commit("two")
    config = (project.root / "neuron-kit.yaml").read_text()
    project.write("neuron-kit.yaml", f"{config}exclude: [new/]\n")
    project.saved = {name: n for name, n in project.saved.items() if not name.startswith("new/")}
    commit("three")
    project.start()
    project.open_view()
    project.sample_memory()
    for _ in range(SWITCHES):
        # The second switch comes while the checks of the first are under way.
        for branch in project.random.sample(sorted(states), 2):
            project.bench.run(f"git checkout -q {branch}", project.root)
        project.expect(states[branch])
        project.prompt()
        project.check_status()
    project.check_view()
    return f"{2 * SWITCHES} switches"
