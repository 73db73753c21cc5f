"""Compares a port with its reference module by module, and names the first that diverges."""
