def load_pretrained_config(hf_config):
    return lambda config: vars(config).update(hf_config.to_dict())
