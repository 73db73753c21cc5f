"""Setting up, updating, diagnosing and removing the kit in a workspace."""
