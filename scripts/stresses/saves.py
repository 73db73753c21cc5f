"""1,000 rapid saves across 100 kernels, with a view open and prompts in between."""

import time

from stresses._project import Project

KERNELS, BURSTS, SAVES = 100, 10, 100


def run(project: Project) -> str:
    names = project.populate(KERNELS)
    project.start()
    project.open_view()
    slowest = 0.0
    for _ in range(BURSTS):
        for _ in range(SAVES):
            project.save(project.random.choice(names))
            time.sleep(project.random.choice((0, 0, 0.002, 0.02)))
        started = time.monotonic()
        project.prompt()
        project.check_status()
        slowest = max(slowest, time.monotonic() - started)
        project.sample_memory()
    project.check_view()
    return f"{BURSTS * SAVES} saves, every verdict within {slowest:.1f} s of a burst's end"
