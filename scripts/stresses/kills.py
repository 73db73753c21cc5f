"""The watcher is killed at a random moment of a save and the prompt that follows it."""

import os
import signal
import threading
import time

from stresses._project import Project, eventually

KILLS = 30


def run(project: Project) -> str:
    names = project.populate(10)
    project.start()
    project.open_view()
    project.sample_memory()
    project.save(names[0], broken=True)
    started = time.monotonic()
    project.prompt(names[0])
    span = 1.5 * (time.monotonic() - started)
    for _ in range(KILLS):
        eventually(project.watcher, "the view did not replace the watcher")
        victim = (project.watcher(), signal.SIGKILL)
        killer = threading.Timer(project.random.uniform(0, span), os.kill, victim)
        name = project.random.choice(names)
        killer.start()
        project.save(name, broken=True)
        project.prompt(name)
        killer.join()
        project.save(name, broken=False)
        project.check_view()
    return f"{KILLS} kills"
