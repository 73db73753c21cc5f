"""One module a scenario. Those that start with an underscore hold what they share."""
