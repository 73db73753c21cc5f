"""The TorchNeuron back end: the Hugging Face model itself, compiled with static shapes."""
