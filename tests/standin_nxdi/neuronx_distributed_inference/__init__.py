"""A stand-in with NxD Inference's calling conventions, around a Hugging Face model."""
