"""`nki.language`. Its operations are written in terms of instructions, so no rule exists twice."""
