# What each entry is for, as someone who does not know its name would put it. Searched, never shown.
# Keys are as under `known_as` in vocabulary.yaml.
nisa.activation: Apply a nonlinear or unary math function to every element, with a multiply and a shift before it, in one instruction. Exponentiate after subtracting the row maximum.
nisa.activate2: Apply two arithmetic steps with scalars and then a nonlinear function, in one instruction.
nisa.activation_reduce: Apply a function such as exp or square and get each row's total in the same pass, for softmax or RMSNorm.
nisa.exponential: Subtract the maximum and exponentiate on the Vector engine, a faster exp on trn3.
nisa.reciprocal: One over x, the multiplicative inverse. Divide by a denominator, or normalise by a sum.
nisa.core_barrier: A fence. Make both cores wait for each other, so that one sees what the other wrote to shared memory.
nisa.sendrecv: Swap, pass or transfer a tile between the SBUFs of two NeuronCores, with the peer, neighbour or other core.
nisa.sendrecv_compute: Combine partial results with the other core while exchanging them.
nisa.dma_copy: Read, fetch or bring an input slice from device memory onto the chip, and write or save results back out. Gather or scatter rows by an index tensor.
nisa.dma_transpose: Transpose during the transfer, so that data arrives with its axes swapped and the Tensor engine stays free.
nisa.dma_compute: Sum or accumulate several tensors in flight, during a transfer, without a compute engine.
nisa.memset: Set, reset or initialise every element of a tile, buffer or accumulator to a constant such as zero, one or negative infinity.
nisa.tensor_copy: Move or duplicate data on chip. Drain or get a result out of PSUM. Change the data type or precision of a tile.
nisa.tensor_tensor: Add, subtract, multiply or compare two tiles of the same shape element by element, or take their pairwise maximum or minimum.
nisa.tensor_scalar: Multiply a tile by a number and add a constant, offset or bias. Apply one value for each row or partition, from a column vector broadcast along the free axis. Clamp between a min and a max, or compare with a threshold.
nisa.scalar_tensor_tensor: Multiply by or subtract a scalar or per-row value, then add or multiply a second whole, full tile. Two operations fused, as in rescaling and updating a running accumulator.
nisa.tensor_scalar_reduce: Scale or shift a tile and get the sum or maximum of each row in the same instruction.
nisa.tensor_scalar_cumulative: A running total, product, maximum or minimum along the free dimension.
nisa.tensor_tensor_scan: A recurrence in which each element depends on the previous one along time or sequence, as in a state space model, a decay, a moving average or a cumulative sum or product.
nisa.tensor_reduce: Sum, maximum, minimum or product of each row, along the last or free dimension, giving one value for each partition.
nisa.tensor_partition_reduce: Sum or maximum down each column, over all rows, along the first or partition dimension. A cross-partition reduction.
nisa.bn_stats, nisa.bn_aggr: Mean and variance, the moments or statistics for normalisation, in a single pass. Merge partial statistics of chunks.
nisa.local_gather, nisa.nc_n_gather, nl.gather_flattened, NkiTensor.indirect: Pick, look up or reorder elements within a row or partition by an index tile, for data that is already on chip in SBUF.
nisa.nc_stream_shuffle: Move, rotate, reorder or replicate rows between partitions or lanes, in groups of 32.
nisa.nc_matmul: The product of two matrices on the systolic array. Accumulate partial products over chunks of K. Shapes, layout and maximum sizes of the stationary and moving operands.
nisa.nc_transpose, nl.transpose: Swap or flip the partition and free dimensions of a tile that is already in SBUF.
nisa.quantize_mx: Compress activations to 8-bit floats on the device, and compute the scale of each block.
nisa.nc_matmul_mx: Multiply quantized 4-bit or 8-bit matrices that have block scales, dequantizing on the way.
nisa.rng, nisa.rand2, nl.rand: Generate, draw or sample pseudo-random numbers or noise on the device.
nisa.dropout, nl.dropout: Randomly zero or mask out a fraction of the activations in training.
nisa.set_rng_seed, nl.random_seed, nisa.rand_set_state, nisa.rand_get_state: Seed, save or restore the PRNG, for deterministic, repeatable random numbers.
nisa.max8, nisa.topk: Find the top few, biggest or highest values or scores in each row, as in choosing experts or sampling tokens.
nisa.nc_find_index8: Find or locate the position, index or column of the max or top values in each row. Search for a value.
nisa.nc_match_replace8: Erase, mask out or overwrite the top values that were found, to get the next ones in another round of an iterative top-k.
nisa.nonzero_with_count: List and count the positions where a mask is true or set, such as the tokens that are routed to an expert.
nisa.sequence_bounds: The start, end or boundaries of each document in a packed batch, from segment ids.
nisa.iota: Generate increasing integers, a ramp or an index pattern. Give each element its own position, column, row or partition number.
nisa.affine_select: Mask the upper or lower triangle, a band or a diagonal of attention scores by row and column position, without a mask tensor. Hide future tokens.
nisa.range_select: Mask columns outside a window or interval whose lower and upper bounds differ for each row or are known at run time, and get the row maximum.
nisa.tensor_copy_predicated: A conditional or masked copy, assignment or update. Change only the elements where a condition is true, and keep the others.
nisa.select_reduce: Apply a mask, filling the rest with a constant, and take the row max in the same instruction.
nl.where: Choose or blend between two tiles element by element with a condition, mask or predicate. A ternary if else.
nisa.register_alloc, nisa.register_move: Create or initialise a virtual scalar register, for a dynamic loop's bound or condition.
nisa.register_load: Read a scalar from memory into a register, to drive a dynamic loop or an offset.
nisa.register_store: Save a register's value to memory.
nisa.get_nc_version, nisa.nc_version: Check, query or branch in code on which target, chip or architecture the kernel is being compiled for.
nisa.engine: Pin an instruction to a particular engine, or select where it runs.
nisa.dge_mode: Choose hardware or software descriptor generation for a DMA.
nisa.oob_mode: Skip or ignore out-of-range indices in a gather or scatter, in place of an error.
nisa.matmul_perf_mode: Get twice the FP8 matmul throughput on trn2.
nisa.reduce_cmd: Keep accumulating a reduction over several calls, or reset it.
nl.ndarray: Create, declare or reserve an empty, uninitialised tile, scratch buffer or output with a shape, dtype, memory and address.
nl.full, nl.zeros, nl.ones: Create a tile that is filled with one constant value.
nl.load: Read, fetch or bring a slice of an input from device memory onto the chip.
nl.store: Write or save a result tile to the output in device memory.
nl.broadcast_to: Replicate one row or a vector across all partitions, to match a larger shape.
nl.shared_constant: Put a fixed table or NumPy array into the kernel without passing it as an argument.
nl.no_reorder: Keep, force or preserve program order, and disable instruction scheduling.
nl.ds: Index by a start and a size or length, in place of start and end.
nl.affine_range: A parallel loop whose iterations are independent. Which range or iterator to use.
nl.sequential_range: A loop whose iterations depend on earlier ones and run in order. Which range or iterator to use.
nl.static_range: A loop that is fully unrolled at compile time. Which range or iterator to use.
nl.dynamic_range, nl.fori_loop: A hardware loop that is not unrolled, whose number of iterations, bound or trip count is a runtime value from a tensor or register.
nl.while_loop: Repeat until a condition that is computed on the device becomes false.
nl.program_id: The index, id or rank of the current core or program instance, to divide work.
nl.num_programs: The number of cores or program instances that were launched, the size of the grid.
nl.tile_size: Query hardware constants in code, such as the number of partitions, the PSUM bank size and the maximum stationary and moving free size, without hardcoding them.
nl.device_print: Print, show or dump a tile's values for debugging.
nl.shared_hbm: The buffer in which a kernel's outputs and returned tensors must be allocated, visible to both cores.
nl.private_hbm: A temporary or intermediate buffer in device memory that only one core sees.
nl.floor, nl.ceil, nl.trunc: Round a float to an integer or whole number.
nki.simulate: Run, test or debug a kernel on the CPU of a laptop, without Trainium.
nki.collectives.all_reduce: Sum a tensor or gradients over all devices, chips or workers.
NkiTensor.reshape: Change a tensor's shape without copying or moving data.
NkiTensor.reshape_dim: Split or unfold one axis into two or more, such as heads or blocks, without copying.
NkiTensor.flatten_dims: Merge, fold or combine adjacent axes into one, without copying.
NkiTensor.permute: Swap, reorder or transpose the free axes of a view, without copying or moving data.
NkiTensor.rearrange: Reshape and reorder axes with a pattern string.
NkiTensor.broadcast: Expand or stretch a singleton axis with a stride of 0, without copying or materialising it.
NkiTensor.expand_dim, nl.expand_dims: Insert or add a new singleton axis of length one.
NkiTensor.squeeze_dim: Remove or drop an axis of length one.
NkiTensor.view, NkiTensor.reinterpret_cast: Treat or read the raw bits as a different data type, such as float32 as int32 or bfloat16 as uint16, without converting values.
NkiTensor.slice: Take a sub-range, or every nth element with a step or stride, along an axis.
NkiTensor.select: Pick one row, batch or entry along an axis, by a constant or runtime index.
NkiTensor.vector_select: Gather or look up rows of an HBM table with a vector of indices.
NkiTensor.ap: Custom, arbitrary or overlapping strides and an offset, static or dynamic, for non-contiguous access.
NCC_EOOM001, NCC_EOOM002, NCC_EVRF009, NCC_EXSP001: Compilation fails because peak HBM usage, or the memory that the model needs, is over the device's capacity. The model does not fit.
NCC_EBVF030, NCC_EVRF007, NCC_EXTP004: Compilation fails because the model or unrolled kernel is too large, and its instruction count is over the limit.
NCC_EMOD025: Compilation or torch.compile fails on dynamic, symbolic or variable dimensions, batch sizes or sequence lengths.
NCC_EUOC002, NCC_EVRF001: Compilation fails because a PyTorch or XLA operation is not implemented on Neuron.
NCC_EVRF061, NCC_EVRF063: Compilation fails on an all_reduce or reduce_scatter collective of an integer or long tensor.
NRT_EXEC_OOB: A run on the device fails because a gather, scatter or indirect DMA has an index out of range.
NRT_EXEC_COMPLETED_WITH_NUM_ERR: The runtime reports NaN in the output of an inference or a training step.
NRT_RESOURCE: Loading or running a model fails at run time because the device is out of memory.
tiling/how big: Where data, inputs and intermediate tiles live, and what each memory is for.
tiling/free dimensions: Which axis to choose as the partition dimension, why it comes first and is limited to 128, and how to lay out data.
tiling/maximum tile: How to choose tile sizes and shapes, and the limits on them.
tiling/ragged: Loop over a large tensor in blocks, when a size does not divide evenly and the last tile is smaller or partial.
tiling/spilling: The working set is too big for on-chip memory, and how to budget it.
pytorch-operations/Element-wise: Translate or map the operations of PyTorch or NumPy code to instructions.
access-patterns/.ap(): Describe a custom strided, non-contiguous layout with strides, counts and an offset.
mx-matmul/layout: How four values are packed or interleaved along the contraction dimension, and where each block's scale goes.
mx-matmul/offline: Prepare or pack quantized weights ahead of time on the host.
performance/where do I start: Make a slow kernel run faster. Tips, and what to try first.
performance/Small transfers: Many tiny DMAs, and low or poor memory bandwidth.
performance/overlap: Engines sit idle or wait for loads, and transfers and compute do not run at the same time. Software pipelining.
performance/fuse: Reduce spilling and memory traffic by keeping intermediate results on chip.
profiling/capture a profile: Record a trace, and time how long a kernel takes on real hardware. The NEFF and NTFF files.
compiler/Python to a NEFF: The steps of compilation, and how the NKI compiler relates to the graph compiler.
compiler/Which Python: What is evaluated at compile time, and which language constructs are allowed.
versions/Beta 1: An old kernel, sample or tutorial no longer works or compiles after an SDK upgrade.
versions/What replaces: Old code with masked loads and stores or index grids is rejected.
lnc/What is LNC: How two physical cores are grouped into one, what they share, and which setting to choose.
lnc/exchange: One core needs a value or partial result from the other.
frameworks/eager: Use, embed or plug a custom kernel into a PyTorch model or layer.
torch-xla-migration/mark_step: Port or convert a script from XLA to native PyTorch.
