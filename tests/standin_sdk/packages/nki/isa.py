from nki.language import __getattr__  # noqa: F401
