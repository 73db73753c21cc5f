"""Kiro specs for porting a model, and the state of their tasks."""
