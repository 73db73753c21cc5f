"""From a saved file to the agent: the watcher, its verdicts and the hooks."""
