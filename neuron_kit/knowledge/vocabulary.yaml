# Words that people use and the entries do not. Both tables are matched by stem.

# A question with any word on the left also looks, less keenly, for each phrase on the right.
synonyms:
  gemm mm bmm dot einsum linear: matmul
  matrix matrices multiplication: matmul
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
  fetch: load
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
  concatenate concat cat: concatenate, join
  alternate skip: every other, stride, skip
  allowed supported accepted legal: supported, accept, allowed
  match agree: differ, mismatch
  clip: clamp
  shfl: shuffle
  another: two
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
known_as:
  nisa.activation: nonlinearity gelu silu relu sigmoid tanh exp rsqrt fused scale bias
  nisa.activation_reduce: fused exp and row sum, softmax denominator, sum of squares
  nisa.exponential: exp minus max, softmax
  nisa.reciprocal: divide division inverse
  nisa.core_barrier: synchronize two cores, lnc, syncthreads
  nisa.sendrecv: exchange data between two cores, lnc
  nisa.sendrecv_compute: reduce between two cores, lnc
  nisa.dma_copy: load store move data, global device memory, on-chip, tl.load tl.store
  nisa.dma_transpose: transposed load, transpose while loading
  nisa.dma_compute: atomic add, scatter add, index_add, accumulate in HBM, read-modify-write
  nisa.memset: initialize zero clear fill_ value
  nisa.tensor_copy: cast convert dtype astype, move evict a matmul result out of PSUM to SBUF
  nisa.tensor_tensor: element-wise binary add subtract multiply compare two tensors, residual
  nisa.tensor_scalar: multiply add subtract scale by a scalar constant, per-row value broadcast, clamp
  nisa.scalar_tensor_tensor: fused multiply-add fma axpy addcmul
  nisa.local_gather: index_select on chip
  nisa.nc_n_gather: torch.gather take_along_axis within a row
  nisa.nc_stream_shuffle: warp shuffle, permute or broadcast rows across partitions
  nisa.nc_matmul: matmul, matrix multiply matrices gemm tl.dot torch.matmul, Tensor engine, tensor core, accumulate
  nisa.nc_transpose: transpose a tile on chip, swap rows and columns, tl.trans
  nisa.quantize_mx: convert bfloat16 to MXFP8, microscaling
  nisa.nc_matmul_mx: block-scaled microscaling matrix multiply, dot_scaled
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
  nisa.nc_match_replace8: top-k beyond eight, sort
  nisa.nonzero_with_count: torch.nonzero argwhere indices compaction
  nisa.sequence_bounds: packed sequences, document mask
  nisa.topk: top-k
  nisa.iota: arange, generate a sequence of consecutive indices or positions, tl.arange
  nisa.affine_select: causal triangular mask tril triu, by position
  nisa.tensor_copy_predicated: torch.where masked_fill conditional select by boolean mask
  nisa.select_reduce: where masked_fill mask
  nisa.range_select: sliding window mask, sequence length
  nisa.register_load: read a runtime scalar value, item
  nisa.get_nc_version: detect which chip or hardware generation, inside a kernel
  nisa.engine: which compute engine does what
  nisa.dge_mode: DGE descriptor generation engine
  nisa.oob_mode: ignore invalid or padding indices, masked gather
  nl.ndarray: allocate a buffer or tile in SBUF PSUM HBM, output tensor, torch.empty, shared memory
  nl.matmul: matrix multiply matrices
  nl.load: tl.load read
  nl.store: tl.store write back the result
  nl.broadcast_to: expand repeat a row
  nl.where: torch.where conditional select
  nl.expand_dims: unsqueeze
  nl.shared_constant: embed a compile-time lookup table
  nl.shared_identity_matrix: eye
  nl.no_reorder: stop the compiler's scheduler reordering
  nl.device_print: debug printf, inspect intermediate values inside a kernel
  nl.profiler_region_open: nvtx range marker annotate
  nl.ds: dynamic slice by offset and length
  nl.affine_range: for loop
  nl.sequential_range: for loop with a carried dependency
  nl.static_range: for loop
  nl.fori_loop: dynamic loop, trip count known at run time, without unrolling
  nl.while_loop: loop until a data-dependent condition
  nl.program_id: blockIdx tl.program_id spmd grid index
  nl.num_programs: gridDim spmd
  nl.tile_size: constants pmax maximum
  nl.sbuf: shared memory scratchpad
  nl.psum: accumulator
  nl.shared_hbm: global memory, return
  nl.silu: swish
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
  NkiTensor.permute: reorder axes
  NkiTensor.broadcast: expand
  NkiTensor.expand_dim: unsqueeze
  NkiTensor.reshape_dim: unflatten
  NkiTensor.vector_select: gather embedding index_select indirect
  mask=: masked load store, tl.load mask, boundary
  tiling: first kernel, programming model
  trn1: specs
  trn2: specs
  trn3: specs, what is new
  architecture: compare difference between trn1 trn2 trn3 hardware specs chips
  NKI106: plus minus times + * arithmetic overloading
  NKI105: unsupported language features, syntax subset
  NKI107: neuronxcc.nki import
  NKI101: attribute does not exist, unknown function
  NKI108: return value, output buffer
  NKI201: partition dimension exceeds, rows
  NKI301: must be in SBUF or PSUM but is in HBM, DMA cannot reach PSUM
  NKI303: shape mismatch
  NKI305: start partition offset alignment, multiple of 32
  NKI401: uninitialized garbage
  NKI411: stale sums carry over between loop iterations, accumulate
  NKI412: race condition, nondeterministic
  NKI502: out of memory, overflow
  NKI701: wrong numerical results, mismatch, allclose
  example gather: embedding lookup
  example two_cores: shard split across cores
  example swiglu: gated MLP
