"""Porting HuggingFace models to Trainium."""
