# Errors that carry no code. `match` is a regular expression for the words that identify each.
defaults: {basis: reported}
categories:
  torch-compile:
    unknown-backend:
      match: 'Invalid backend: .neuronx?\b'
      meaning: PyTorch does not know the Neuron back end.
      cause: The native PyTorch build of torch-neuronx is not in this environment. The XLA-based one is a different stack.
      fix: Activate an environment with the native build, and import `torch_neuronx` before compiling.
      blame: environment
      page: &native frameworks/torch/pytorch-native-overview
    graph-break:
      match: 'torch\._dynamo\.exc\.Unsupported'
      meaning: Dynamo cannot capture this code as one graph.
      cause: It branches on a tensor's value, calls `.item()`, or calls something untraceable under `fullgraph=True`.
      fix: Use `torch.where` for the branch, or move that step out of the compiled function. TORCH_LOGS=graph_breaks lists each place.
      page: *native
    recompile-limit:
      match: 'hit config\.(recompile_limit|cache_size_limit)'
      meaning: One function was compiled too many times.
      cause: Its shapes or Python arguments keep changing, and each variant is a new graph.
      fix: Pad to a few fixed shapes, and pass changing numbers as tensors. TORCH_LOGS=recompiles names what changed.
      page: *native
    data-dependent-shape:
      match: 'GuardOnDataDependentSymNode|DynamicOutputShapeException'
      meaning: A shape or branch depends on a tensor's values.
      cause: The code uses `nonzero`, `unique`, a boolean index or a size read from a tensor.
      fix: Keep the full shape and mask the unwanted elements.
      page: *native
  torch-xla:
    missing-pjrt-plugin:
      match: "No such file or directory: 'libneuronpjrt-path'"
      meaning: torch-xla cannot find the Neuron plug-in.
      cause: The environment's Python was started without its `bin` folder on PATH.
      fix: Activate the environment, or put that folder first on PATH.
      blame: environment
      page: &xla frameworks/torch/index
    cached-failure:
      match: '[Gg]ot a cached failed neff'
      meaning: An earlier failure was replayed from the compile cache.
      cause: This graph failed once, and nothing was compiled this time.
      fix: Read the log that the message names. Once its cause is cured, add `--retry_failed_compilation` to NEURON_CC_FLAGS.
      blame: environment
      page: *xla
    traced-shape-mismatch:
      match: 'Incorrect tensor shape at input'
      meaning: A traced model was called with a new shape.
      cause: Tracing fixes every shape to that of its example.
      fix: Pad the input to the traced shape, or trace one model for each shape.
      page: *xla
  nxd-inference:
    input-exceeds-buckets:
      match: 'exceeds largest bucket|No valid bucket found for length|are longer than max_context_length'
      meaning: The input is longer than any compiled bucket.
      cause: The model was compiled for shorter sequences.
      fix: Shorten the input, or raise `max_context_length`, `seq_len` and the buckets and compile again.
      page: &nxd libraries/nxd-inference/developer_guides/feature-guide
    shape-not-compiled:
      match: 'not found in input_shape_map'
      meaning: No compiled graph takes inputs of these shapes.
      cause: The batch size, length or set of inputs differs from that at compile time.
      fix: Pad to one of the listed shapes, or compile into a fresh folder with the configuration that you run.
      page: *nxd
    uneven-shards:
      match: 'AssertionError: \d+ is not divisible by \d+'
      meaning: A dimension cannot be split evenly among the ranks.
      cause: The tensor-parallel degree does not divide the heads, the vocabulary or a layer's width.
      fix: Choose a `tp_degree` that divides it, or pad that dimension.
      page: *nxd
