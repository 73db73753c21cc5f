from nki.compiler.pipeline import build


def _compile_bir_to_neff(nir, options, arrays):
    build(nir, options)
