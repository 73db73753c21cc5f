- id: neuron-kit-check
  name: check NKI kernels
  description: Checks the repository's NKI kernels, or those in the folders given as args.
  entry: neuron-kit check
  language: python
  files: (\.py|(^|/)neuron-kit\.yaml|\.kiro/neuron-kit/inputs\.json)$
  # An edit to a helper or to the target can break a kernel whose own file did not change.
  pass_filenames: false
