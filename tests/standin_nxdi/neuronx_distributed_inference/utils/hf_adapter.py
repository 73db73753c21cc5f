def load_pretrained_config(hf_config):
    return lambda config: setattr(config, "original", hf_config)
