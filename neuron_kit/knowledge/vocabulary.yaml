# Words that people use and the entries do not. Both tables are matched by stem.

# A question with any word on the left also looks, less keenly, for each phrase on the right.
synonyms:
  gemm mm bmm dot einsum linear: matmul
  multiplication: matmul, multiply
  bf16: bfloat16
  fp16 half: float16
  fp32: float32
  tf32: tfloat32
  fp8 e4m3 e5m2: float8, fp8, mxfp8
  fp4 nvfp4: mxfp4, float4
  microscaling ocp: mx
  mxfp mxfp8 mxfp4: mx
  quantise quantisation quantize quantization: quantize, quantized, mx
  optimise optimisation optimize: optimize, optimise, performance, faster
  normalise normalize normalization norm: norm, layernorm, rmsnorm
  layernorm: layer norm
  rmsnorm: rms norm
  rms: rmsnorm
  slow slower speed speedup fast faster quick throughput: performance, faster, slow
  utilization utilisation mfu underutilized: busy, idle, utilization, utilisation
  bottleneck roofline: bound, bottleneck
  stall bubble gap waiting: idle
  pipeline prefetch overlap ping async asynchronous: overlap, double buffering, prefetch
  fuse fusion fused: fuse, fusion
  nsight ncu nsys profiler: profile, explorer
  timeline: profile
  measure benchmark timing: profile, estimate, measure
  predict: estimate
  sram smem scratchpad: sbuf
  dram vram global: hbm
  oom: out of memory, fit, exceed
  overflow exceed: fit, exceed, spill
  big large bigger larger huge: size, large, limit
  capacity: size
  maximum max largest biggest highest: max, maximum, largest
  minimum min smallest lowest: min, minimum
  limit: maximum, at most
  average: mean
  std: variance
  lane thread warp: partition
  axis axes dim dimension: axis, dimension
  divisible uneven remainder leftover tail boundary edge partial: ragged, multiple of 128
  convert conversion downcast upcast astype: cast
  datatype precision: dtype
  type: dtype
  allocate allocation alloc malloc create declare: allocate, new, ndarray
  initialise initialize clear: fill, zero, memset
  uninitialized uninitialised garbage: undefined, unwritten, before it is written
  move transfer memcpy: copy, dma
  fetch bring: load
  randomly: random
  drop: drop, dropout
  save: store
  elementwise pointwise: element wise, element by element
  exponential exponent: exp
  logarithm: log
  division: divide, reciprocal
  lookup embedding: gather
  indices: index
  indirect: gather, scatter
  runtime dynamic: runtime, run time, dynamic, register
  topk: top k
  cumulative prefix: cumsum, scan
  triangular tril triu autoregressive: causal
  sdpa flashattention: attention
  rotary: rope
  conv conv1d conv2d: convolution
  maxpool avgpool: pool
  swap: transpose, exchange
  concatenate concat cat append glue: concatenate, join
  alternate skip: every other, stride, skip
  unsupported: not supported, unsupported
  unrecognized unrecognised unknown: unknown, not know
  oob: out of bounds, out of range
  f32: float32
  f16: float16
  integer int: integer, int32
  allowed supported accepted legal: supported, accept, allowed
  match agree: differ, mismatch
  clip: clamp
  piece chunk break subdivide: chunks, tiling, split
  triangle diagonal future: causal, triangular
  pick choose extract grab: gather, select
  dump inspect peek log: print
  enumerate consecutive counter ramp: arange
  exit terminate converge: until, stop
  total: sum
  collapse aggregate: reduce
  replicate duplicate stretch: broadcast, repeat
  flip: transpose, reverse
  shrink compress: quantize
  reinterpret pun: bitcast
  rank order: sort
  shift rotate roll: shift, shuffle
  negate: negative
  inverse invert: reciprocal, inverse
  equal identical: equal, same
  overwrite clobber corrupt: overwrite, stale
  mutate modify: in place, update, mutate
  communicate talk pass share: exchange, share, pass
  parallel parallelise parallelize concurrent simultaneous: parallel, overlap
  wait: barrier, idle
  cheap efficient expensive costly: faster, cost
  improve accelerate boost: faster, speed up
  hotspot hottest: slow source line
  latency duration: time, latency
  accelerator hardware instance: device, hardware
  offline locally: without a device
  modernise modernize convert rewrite update: migrate
  rename: replace
  crash abort: fail, error
  invalid illegal: not valid, illegal
  exist available: has no, available
  accuracy accurate numerics rounding tolerance: precision, tolerance
  inf infinity: nan, overflow
  noise stochastic: random
  lut: lookup table
  nonlinearity: activation
  ffn mlp glu: swiglu
  mha gqa qkv transformer: attention
  ssm mamba rnn recurrent: recurrence, scan
  moe expert router: top k, routing
  flax: jax
  lightning huggingface: pytorch
  merge combine: fuse, merge
  contraction contracting inner: contract, over k
  float64 double int64 fp64: dtype
  paged page: gather, indirect
  factor coefficient: scale, multiply
  hierarchy: hbm, sbuf
  logit score: value
  weight: stationary
  lhs: stationary
  rhs: moving
  systolic pe: tensor engine
  pool: gpsimd
  dve: vector
  flaky nondeterministic: race
  hang stuck deadlock: timeout, waits, stuck
  jit: jit, trace
  branch conditional: if, where, select
  static: compile time
  align alignment: multiple, start
  pad padding: ragged, pad
  variable varying: dynamic
  inplace: in place
  reuse redundant: reload, reuse
  coalesce coalescing: contiguous
  gemv matvec decode: matrix vector
  perf: performance
  viewer visualize visualise gui browser: ui
  flag option: flag, option
  shfl: shuffle
  denominator: sum
  autotune sweep: tune
  beginner tutorial hello basics: first kernel, minimal
  noncontiguous: strided
  rng: random
  sync synchronise synchronize syncthreads: barrier
  multicore spmd grid: lnc, cores
  neuroncore: core
  logical: lnc
  split shard: split, shard
  gpu: cuda
  torch: pytorch
  pytorch: torch
  old older legacy outdated obsolete deprecated: beta, removed, deprecated, migrate
  upgrade port migration: migrate, upgrade
  replacement gone: removed, instead
  release changelog: version
  trainium: trn1, trn2, trn3
  trainium1 inferentia inferentia2: trn1, inf2
  trainium2: trn2
  trainium3: trn3
  flops teraflops: tflops
  frequency: clock
  wrong incorrect mismatch inaccurate: wrong, differs, inaccurate
  invoke launch: call, launch
  printf: print
  sample template complete: example, whole kernel
  example: whole kernel
  laptop: cpu, without hardware
  emulate simulator: simulate
  backward autograd gradient: backward, autograd

# Other names for an entry, from PyTorch, NumPy, CUDA and Triton, and what it is used for.
# Entries that share their words are listed with commas. A guide's section is GUIDE/PART OF ITS HEADING.
known_as:
  nisa.activation: nonlinearity gelu silu relu sigmoid tanh exp rsqrt fused scale bias
  nisa.activation_reduce: fused exp and row sum, softmax denominator, sum of squares
  nisa.exponential: exp minus max, softmax
  nisa.reciprocal: divide division inverse
  nisa.core_barrier: synchronize two cores, lnc, syncthreads
  nisa.sendrecv: exchange data between two cores, lnc
  nisa.sendrecv_compute: reduce between two cores, lnc
  nisa.dma_copy: load store move data from HBM to SBUF, from SBUF to HBM, global device memory, on-chip, tl.load tl.store
  nisa.dma_transpose: transposed load, transpose while loading
  nisa.dma_compute: atomic add, scatter add, index_add, accumulate in HBM, read-modify-write
  nisa.memset: initialize zero clear fill_ value
  nisa.tensor_copy: cast convert dtype astype, move evict a matmul result out of PSUM to SBUF
  nisa.tensor_tensor: element-wise binary add subtract multiply compare two tensors, residual
  nisa.tensor_scalar: multiply add subtract scale by a scalar constant, each row by its own value, per-row broadcast, clamp
  nisa.scalar_tensor_tensor: fused multiply-add fma axpy addcmul, scale a tile and add another, one Vector instruction
  nisa.local_gather: index_select on chip
  nisa.nc_n_gather: torch.gather take_along_axis, different columns for each row by index
  nisa.nc_stream_shuffle: warp shuffle, permute or broadcast rows across partitions
  nisa.nc_matmul: matmul, matrix multiply matrices gemm tl.dot torch.matmul, Tensor engine, tensor core, accumulate in PSUM, output dtype, transposed operand, contraction, size limits
  nisa.nc_transpose: transpose a tile on chip, swap rows and columns, tl.trans
  nisa.quantize_mx: convert bfloat16 to MXFP8, microscaling
  nisa.nc_matmul_mx: block-scaled microscaling matrix multiply, dot_scaled
  nisa.dropout: random regularization
  nisa.rng: generate random numbers
  nisa.rand2: generate random numbers
  nisa.set_rng_seed: manual_seed random reproducible
  nisa.tensor_reduce: sum max min along each row, free axis, tl.sum
  nisa.tensor_tensor_scan: prefix sum, cumsum, cumprod, associative scan, linear recurrence, Mamba
  nisa.tensor_partition_reduce: column sum max over rows, partition axis dimension 0
  nisa.tensor_scalar_cumulative: cumsum cumulative prefix sum, cummax
  nisa.bn_stats: mean variance layernorm batchnorm
  nisa.bn_aggr: layernorm batchnorm
  nisa.max8: top-k topk
  nisa.nc_find_index8: argmax, indices of top-k values
  nisa.nc_match_replace8: top-k beyond eight, sort, remove the maxima already found, next largest
  nisa.nonzero_with_count: torch.nonzero argwhere indices compaction
  nisa.sequence_bounds: packed sequences, document mask
  nisa.topk: top-k
  nisa.iota: arange, row and column numbers, generate a sequence of consecutive indices or positions, tl.arange
  nisa.affine_select: causal triangular mask tril triu, by position
  nisa.tensor_copy_predicated: torch.where masked_fill conditional select by boolean mask, write overwrite only where true
  nisa.select_reduce: where masked_fill mask
  nisa.range_select: sliding window mask, sequence length
  nisa.register_load: read a runtime scalar value, item
  nisa.get_nc_version: detect which chip or hardware generation, inside a kernel
  nisa.engine: which compute engine does what, choose or force Tensor Vector Scalar GpSimd
  nisa.dge_mode: DGE descriptor generation engine
  nisa.oob_mode: ignore invalid or padding indices, masked gather
  nl.ndarray: allocate a buffer or tile in SBUF PSUM HBM, output tensor, torch.empty, shared memory
  nl.matmul: matrix multiply matrices
  nl.load: tl.load read an input from HBM to SBUF
  nl.store: tl.store write back the result from SBUF to HBM
  nl.broadcast_to: expand repeat a row
  nl.where: torch.where, select by a condition
  nl.expand_dims: unsqueeze
  nl.shared_constant: embed a compile-time lookup table
  nl.shared_identity_matrix: eye
  nl.no_reorder: stop the compiler's scheduler reordering
  nl.device_print: debug printf, inspect intermediate values or contents inside a running kernel
  nl.profiler_region_open: nvtx range marker annotate
  nl.ds: dynamic slice by offset and length
  nl.affine_range: for loop
  nl.sequential_range: for loop with a carried dependency
  nl.static_range: for loop, unrolled at compile time
  nl.fori_loop: dynamic loop, trip count known at run time, without unrolling
  nl.while_loop: early exit, break, loop until a data-dependent condition
  nl.program_id: blockIdx tl.program_id spmd grid index
  nl.num_programs: gridDim spmd
  nl.tile_size: constants pmax maximum
  nl.sbuf: shared memory scratchpad
  nl.psum: accumulator
  nl.shared_hbm: global memory, return
  nl.silu: swish
  nl.negative: negate, minus
  nl.tanh: hyperbolic tangent
  nl.floor: round down
  nl.ceil: round up
  nl.trunc: round toward zero
  nl.gather_flattened: torch.gather take_along_axis
  nl.rand: uniform noise
  nl.rms_norm: rmsnorm normalize
  nl.var: standard deviation
  nl.full: constant tile
  nl.rsqrt: inverse square root
  nl.sqrt: square root
  nl.power: pow
  nl.abs: absolute value
  nl.maximum: clamp clip
  nl.minimum: clamp clip
  nl.sin: sine
  nl.cos: cosine
  nl.mod: modulo
  nki.jit: first kernel, minimal, decorator define triton.jit __global__
  nki.simulate: simulator test debug without hardware or a device, interpreter
  nki.collectives.all_reduce: nccl allreduce across devices chips, tensor parallel
  nki.collectives.all_gather: nccl allgather across devices
  NkiTensor.ap: strided as_strided pointer arithmetic
  NkiTensor.view: bitcast reinterpret bits
  NkiTensor.flatten_dims: flatten collapse
  NkiTensor.rearrange: einops heads
  nki.collectives.all_to_all: expert parallel, token dispatch
  nki.collectives.collective_permute: point to point, ppermute, ring attention
  NkiTensor.permute: reorder axes
  NkiTensor.broadcast: expand
  NkiTensor.expand_dim: unsqueeze
  NkiTensor.reshape_dim: unflatten
  NkiTensor.vector_select: gather embedding index_select indirect
  mask=: masked load store, tl.load mask, boundary
  tiling: first kernel, programming model, cache, data layout
  access-patterns: advanced fancy indexing, strides
  performance: optimize tune, best practices
  versions: release notes, breaking changes, deprecated
  frameworks: integrate
  trn1: specs, first generation
  trn2: specs, second generation
  trn3: specs, third generation, newest, what is new
  architecture: compare difference between trn1 trn2 trn3 hardware specs chips
  NKI106: TypeError unsupported operand, plus minus times + * arithmetic overloading
  NKI105: unsupported language features, syntax subset
  NKI107: neuronxcc.nki import
  NKI101: attribute does not exist, unknown function
  NKI108: return value, output buffer
  NKI201: partition dimension exceeds, rows
  NKI301: must be in SBUF or PSUM but is in HBM, DMA cannot reach PSUM
  NKI302: unsupported data type, float64
  NKI303: shape mismatch
  NKI305: start partition offset alignment, multiple of 32
  NKI401: uninitialized garbage
  NKI411: stale sums carry over between loop iterations, accumulate
  NKI412: race condition, nondeterministic
  NKI502: out of memory, overflow
  NKI701: wrong numerical results, mismatch, allclose
  NKI004: timeout, infinite loop
  NKI006: annotate shapes, unchecked
  NKI104: missing or unexpected keyword argument, dst
  NKI203: IndexError, past the end
  NKI205: free dimension too big, PSUM bank
  NKI304: matmul free size exceeds 512
  NKI306: needs newer hardware
  NKI402: accumulate garbage
  NKI413: hang deadlock barrier
  NKI702: precision accuracy, low-precision accumulation, bfloat16
  tiling/how big: memory hierarchy, on-chip scratchpad, cache, capacity, purpose
  tiling/free dimensions: data layout, first axis, 128 lanes, P and F
  tiling/maximum tile: limits, constraints, largest matmul
  tiling/ragged: split a large matrix, not divisible, remainder, leftover, edge, boundary, padding, mask, chunks
  tiling/batch: higher rank, flatten, 1D
  tiling/spilling: budget, out of memory, overflow
  tiling/CUDA: GPU threads warps blocks, shared memory, programming model
  pytorch-operations/Element-wise: arithmetic, subtract, compare, clip, scale, residual, dtype
  pytorch-operations/Activation: nonlinearity, unary math, square
  pytorch-operations/along a row: last dimension, min, L2 norm, sum of squares
  pytorch-operations/across partitions: first axis, over rows, batch, ones vector
  pytorch-operations/broadcast: expand, repeat, replicate, per-channel, gamma
  pytorch-operations/stable softmax: logsumexp, subtract the row max, overflow
  pytorch-operations/Matmul rules: contraction, inner dimension above 128, transposed left operand, lhsT
  pytorch-operations/tiled matmul: gemm, linear layer, multiply large matrices
  pytorch-operations/causal mask: conditional, select, triangular, -inf
  pytorch-operations/argmax: sort, largest values and indices, argmin, routing
  pytorch-operations/RoPE: rotary position embedding, conv, sdpa
  access-patterns/without copying: view, flatten, split heads, indexing
  access-patterns/every other: step, every second or nth column, interleaved, even odd, pooling
  access-patterns/gather rows: indirect DMA, index tensor, paged KV cache, block table
  access-patterns/scatter rows: index_put, index_add, write to indexed positions, mutate an input
  access-patterns/runtime index: dynamic offset, register, data-dependent control flow, branch
  mx-matmul/which chips: microscaling, block scaled, 4-bit, 8-bit, low precision
  mx-matmul/layout: x4 packing, group of 32
  mx-matmul/offline: prequantized checkpoint
  performance/where do I start: optimize, speed up, checklist, autotune
  performance/roofline: arithmetic intensity, FLOPs per byte, saturate, bottleneck, limiting engine
  performance/Small transfers: efficient DMA, contiguous, coalescing, strided, descriptors
  performance/reloading: data reuse, reads the same operand many times, redundant loads, loop order, keep weights resident
  performance/overlap: hide memory latency, prefetch, ping-pong, async, num_stages, idle
  performance/fuse: fusion, merge combine kernels, intermediate results, traffic
  performance/Which engine: balance, offload, bottleneck
  performance/utilisation: underutilized systolic array, gemv, decode, small matmuls
  profiling/without Trainium: predict, estimate, cost model
  profiling/capture a profile: time, benchmark, trace, neuron-profile, nsight
  profiling/metrics: summary, interpret, utilization
  profiling/source line: hotspot, diff, idle gaps, parquet
  profiling/Explorer UI: view the timeline, browser, port forward, visualize
  profiling/capture fail: empty trace, missing debug info, link instructions to Python lines
  pytorch-operations/Which dtypes: supported data types, accuracy, mixed precision
  compiler/Python to a NEFF: pipeline, stages, tracing, MLIR, neuronx-cc, under the hood
  compiler/Which Python: supported language subset, if, lists, dicts, classes, metaprogramming
  compiler/compilation slow: long compile time, specialization, variable sequence length, bucket
  compiler/without a device: laptop, CPU, no hardware, simulator
  compiler/flags: options, NEURON_CC_FLAGS, scheduling
  frameworks/eager: integrate, nn.Module forward, model, torch tensors, native
  frameworks/custom op: dynamo, graph break, torch.library
  frameworks/backward: gradient, differentiable, training
  lnc/What is LNC: logical NeuronCore, physical cores, NEURON_LOGICAL_NC_CONFIG
  lnc/launch: kernel[2], grid, brackets, spmd
  lnc/shard: parallelize, divide, multi-core, half
  lnc/exchange: communicate, share, barrier
  versions/which Neuron SDK: release notes, changelog, new, compatibility
  versions/Beta 1: old legacy code, automatic upgrade tool, import, returned a tile, dst
  torch-xla-migration/still supported: deprecated, end of support, torch-neuronx
  torch-xla-migration/mark_step: lazy tensors, optimizer_step, sync, xmp.spawn
  example gather: embedding lookup
  example two_cores: shard split across cores
  example swiglu: gated MLP
  pytorch-operations/concatenate: torch.cat torch.stack torch.split torch.chunk F.pad torch.roll, join
  pytorch-operations/Comparisons: boolean, greater less equal, isnan, leaky relu
  pytorch-operations/without an instruction: log_softmax logsumexp loss bmm batched norm
  nisa.activate2: two scalar operations before an activation function
  nisa.tensor_scalar_reduce: fused scale or subtract and row sum or max
  nisa.rand_get_state, nisa.rand_set_state: random rng checkpoint restore
  nisa.register_alloc, nisa.register_move, nisa.register_store: scalar loop counter, condition
  nisa.reduce_cmd: reset accumulate sum across calls
  nisa.matmul_perf_mode: float8 performance mode
  nl.dynamic_range: runtime trip count, bound, without unrolling
  nl.load_transpose2d: transposed load, transpose while loading
  nl.transpose: swap rows and columns
  nl.random_seed: manual_seed reproducible
  nl.sum, nl.max, nl.min, nl.mean, nl.prod: reduce each row
  nl.private_hbm: scratch temporary device memory, per core
  nl.prelu: leaky relu, negative slope
  nl.reciprocal: divide inverse
  nl.erf: error function
  nl.arctan: atan inverse tangent
  nl.sigmoid: logistic
  nl.gelu_dx, nl.silu_dx, nl.erf_dx, nl.gelu_apprx_sigmoid_dx: derivative gradient backward
  nl.gelu_apprx_tanh, nl.gelu_apprx_sigmoid: approximation
  NkiTensor.squeeze_dim: squeeze, remove drop a singleton axis
  NkiTensor.slice: narrow, strided
  nl.add: plus, addition
  nl.subtract: minus, difference
  nl.multiply: times, element-wise Hadamard product
  nl.divide: quotient, ratio
  nl.log: natural logarithm, ln
  nl.log1p: logarithm of one plus
  nl.relu: rectifier, threshold negative values
  nl.square: squared
  nl.sign: signum, positive or negative
  nl.abs_max, nl.abs_min: absolute magnitude, absmax amax
  nl.equal, nl.not_equal, nl.less, nl.less_equal, nl.greater, nl.greater_equal: compare comparison
  nl.logical_and, nl.logical_or, nl.logical_xor, nl.logical_not: boolean, combine masks
  nl.bitwise_and, nl.bitwise_or, nl.bitwise_xor, nl.left_shift, nl.right_shift: integer bits
  nl.invert: bitwise not, complement
  nl.fmod: remainder
  nl.bypass: identity, no-op
  nl.copy: cast convert dtype
  nl.zeros, nl.ones: initialize fill constant
  # The SDK's errors: the terms of the real message, and of the code that provokes it.
  NCC_EARG001: logical neuron core configuration not supported, architecture trn1
  NCC_EVRF066, NCC_ENKI003: lnc mismatch
  NCC_EVRF059: kernel file does not exist, missing artifact, AwsNeuronCustomNativeKernel
  NCC_EVRF065: unsupported incompatible legacy NKI version
  NCC_EBIR023: intermediate size exceeds maximum
  NCC_EBVF030, NCC_EVRF007, NCC_EXTP004: number of instructions generated exceeds limit, too many, graph too big
  NCC_EOOM001, NCC_EOOM002: model tensors exceed high-bandwidth device memory limit, out of memory, too large
  NCC_EVRF009, NCC_EXSP001: model activation tensors exceed high-bandwidth device memory limit, out of memory
  NCC_EVRF024: 4GB size exceeds limit
  NCC_EHCA005, NCC_EVRF015: target name not recognized
  NCC_EUOC002, NCC_EVRF001: unsupported operator op, not supported
  NCC_EVRF006: rng bit generator unsupported
  NCC_EVRF010: simultaneous input and kernel dilation not supported
  NCC_EVRF011: strided transposed convolution, dilation not supported
  NCC_EVRF017: reduce-window base dilation, pooling not supported
  NCC_EVRF018: reduce-window dilation, pooling not supported
  NCC_EVRF019: reduce-window operands, variadic
  NCC_ESFH002: uint64 integer converted, too large
  NCC_ESPP004: data type not supported, code generation
  NCC_ESPP047: unsupported fp8 float8 floating-point data type
  NCC_EVRF004: complex64 complex128 data type not supported
  NCC_EVRF005: F8E4M3FNUZ F8E4M3B11FNUZ F8E5M2FNUZ float8_e4m3fnuz float8_e5m2fnuz fp8
  NCC_EVRF051: F8E4M3FN fp8 not supported on trn1 trn2
  NCC_EVRF052: F8E4M3 fp8 not supported, newer hardware
  NCC_EVRF013: topk int32 int64 input not supported
  NCC_EVRF016: scatter_reduce int32 int64 bool not supported
  NCC_EVRF022: shift-right-arithmetic int8 int16 int64 not supported
  NCC_EVRF035: dot int32 int64 operands not supported
  NCC_EVRF060: scatter_add int32 int64 not supported, loses precision
  NCC_EVRF061: AllReduce int32 int64 not supported, loses precision
  NCC_EVRF062: pow 64-bit integer not supported, downcast
  NCC_EVRF063: ReduceScatter int32 int64 not supported, loses precision
  NCC_EMOD025: dynamic shape not supported, static
  NCC_EVRF031: out of bounds indices, iota
  NCC_EVRF056: out of bounds indices, iota, max_position_embeddings
  NCC_EVRF064: HLO verification failed, verifier, illegal instruction
  NCC_EVRF036: custom call, invalid backend_config JSON
  NCC_EVRF037: custom call, operand count
  NCC_EVRF038: custom call, invalid dim
  NCC_EVRF039: custom call, block_size
  NCC_EVRF040: custom call, unsupported scale_method EMAX
  NCC_EVRF041: custom call, unsupported input type float32
  NCC_EVRF042: custom call, malformed
  NCC_EVRF057: custom call, return tuple, outputs
  NCC_EVRF058: custom call, dimension divisible by 4
  NCC_EVRF043: ScaledMatmul block_scaled_dot operand count
  NCC_EVRF044: ScaledMatmul unsupported LHS input type
  NCC_EVRF045: ScaledMatmul unsupported output type
  NCC_EVRF046: ScaledMatmul LHS rank
  NCC_EVRF047: ScaledMatmul RHS rank
  NCC_EVRF048: ScaledMatmul batch dimension mismatch
  NCC_EVRF049: ScaledMatmul parse backend_config
  NCC_EVRF050: ScaledMatmul contracting dimension mismatch
  NCC_EVRF053: ScaledMatmul dimension overlaps
  NCC_EVRF054, NCC_EVRF055: ScaledMatmul dimension index out of bounds
  NCC_EVRF029: argsort not supported
  NCC_IBIR229: state buffer allocation failed
  NCC_IBIR243: out of bounds
  NCC_IBVF027: both inputs
  NCC_INLA001: allocated memory out of bound
  F137: neuronx-cc forcibly killed, host RAM out of memory
  F134: neuronx-cc terminated abnormally
  NRT_FAILURE: nrt_init initialization, driver
  NRT_INVALID: nrt_load, wrong instance
  NRT_RESOURCE: failed allocation, out of memory, loading a model
  NRT_TIMEOUT: timed out, hang
  NRT_QUEUE_FULL: too many inference requests
  NRT_LOAD_NOT_ENOUGH_NC: NeuronCores not available, allocate
  NRT_UNSUPPORTED_NEFF_VERSION: load
  NRT_FAIL_HOST_MEM_ALLOC: allocate RAM
  NRT_UNINITIALIZED: not initialized, nrt_init
  NRT_EXEC_BAD_INPUT: nrt_execute invalid input tensor mismatch
  NRT_EXEC_COMPLETED_WITH_NUM_ERR: execution numerical errors
  NRT_EXEC_COMPLETED_WITH_ERR: execution
  NRT_EXEC_NC_BUSY: NeuronCore locked by another process
  NRT_EXEC_OOB: nrt_execute memory copy, embedding gather scatter index
  NRT_EXEC_SW_NQ_OVERFLOW: software
  NRT_HW_ERROR: hardware failure
  NRT_EXEC_UNIT_UNRECOVERABLE: execution, fatal
  NRT_EXEC_HW_ERR_COLLECTIVES: hang, missing notification, worker
  NRT_EXEC_HW_ERR_HBM_UE: uncorrectable unrepairable ECC hardware
  NRT_EXEC_HW_ERR_NC_UE: uncorrectable SRAM hardware
  NRT_EXEC_HW_ERR_DMA_ABORT: unrecoverable hardware
  NRT_EXEC_HW_ERR_REPAIRABLE_HBM_UE: uncorrectable ECC hardware
