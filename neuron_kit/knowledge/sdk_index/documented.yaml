# Compiler codes that have a page in AWS's manual, as of Neuron 2.33.
defaults: {basis: documented}
categories:
  lnc:
    NCC_EARG001:
      meaning: The target does not have the requested LNC.
      cause: LNC 2 was asked of trn1 or inf2, which have LNC 1 only.
      fix: Set LNC 1 (`--lnc`, NEURON_LOGICAL_NC_CONFIG), or compile for trn2 or later.
      blame: environment
    NCC_ENKI003:
      meaning: A kernel was traced for more cores than its graph has, so part of its output would be missing.
      cause: An LNC 2 kernel sits in an LNC 1 graph. Eager execution always compiles for LNC 1.
      fix: Give both one NEURON_LOGICAL_NC_CONFIG and trace again. In eager mode, launch the kernel on one core.
      blame: unknown
    NCC_EVRF066:
      meaning: The kernel and the compiler disagree about LNC.
      cause: Left unset, kernels take 1 while the compiler takes 2 from trn2 on. `kernel[n]` and `--lnc` each change only one side.
      fix: Set NEURON_LOGICAL_NC_CONFIG, then drop any `kernel[n]` or `--lnc` in NEURON_CC_FLAGS that contradicts it.
      blame: environment
  setup:
    NCC_EVRF059:
      meaning: The graph names a traced kernel's file that is not there.
      cause: A cache or temporary folder was cleaned, or the graph was traced on another machine.
      fix: Empty the NKI cache and trace again. When running neuronx-cc yourself, copy the file with its parent folder into the working directory.
      blame: environment
    NCC_EVRF065:
      meaning: The kernel was traced by an NKI too old for this compiler.
      cause: The compiler was upgraded alone, or a cached graph outlived an upgrade.
      fix: Install nki and neuronx-cc from one Neuron release, empty the caches and trace again.
      blame: environment
    NCC_EDVR003:
      meaning: Subgraphs cannot be linked with the call graph turned off.
      cause: An internal flag is set, and the model compiles in several parts.
      fix: Take `--disable-internal-call-graph` out of NEURON_CC_FLAGS or the compiler arguments.
      blame: environment
    NCC_EDVR004:
      meaning: Subgraphs cannot be linked with HBM allocation turned off.
      cause: An internal flag leaves the tensors between subgraphs with no address.
      fix: Take `--internal-disable-dram-allocation` out of NEURON_CC_FLAGS or the compiler arguments.
      blame: environment
  size:
    NCC_EBIR023:
      meaning: The MLP kernel's intermediate dimension is above 4096.
      cause: Each core's share of the MLP is too wide.
      fix: Raise the tensor-parallel degree until a share fits, or tile that dimension.
    NCC_EBVF030 NCC_EVRF007 NCC_EXTP004:
      meaning: The program has more instructions than the compiler allows.
      cause: Loops unroll, so the count grows with layers, batch, sequence length and number of tiles.
      fix: Split a model with tensor or pipeline parallelism, or compile smaller shapes. In a kernel, use larger tiles or a loop that runs on the device.
  hbm:
    NCC_EOOM001 NCC_EOOM002:
      meaning: The graph does not fit in HBM.
      cause: Inputs, outputs, scratch space and data spilled from SBUF together exceed a core's memory.
      fix: Lower the batch size or sequence length, or spread the model over more cores with tensor or pipeline parallelism.
    NCC_EVRF009 NCC_EXSP001:
      meaning: The activations do not fit in HBM.
      cause: Batch size or sequence length is too great for one core.
      fix: Compile smaller shapes, or shard with tensor or pipeline parallelism. In training, recompute activations.
    NCC_EVRF024:
      meaning: One output tensor is larger than 4 GB.
      cause: A large unsharded result, such as logits for every position. Newer manuals no longer list this code.
      fix: Produce it in pieces, lower the batch size, or shard it with tensor parallelism.
      basis: retired
  operators:
    NCC_EHCA005 NCC_EVRF015:
      meaning: The graph has a custom call that the compiler does not know.
      cause: A lowering was written for another back end, or its target name is misspelt.
      fix: Use one of the targets on the linked page, or express the operation with ordinary operators or an NKI kernel.
    NCC_EUOC002 NCC_EVRF001:
      meaning: The compiler cannot lower an operator.
      cause: The model uses one outside the supported set, such as a triangular solve.
      fix: Rebuild it from those in `neuronx-cc list-operators --framework XLA`, or compute it on the CPU outside the graph.
    NCC_EVRF006:
      meaning: Only the default random number algorithm compiles.
      cause: The code picks a generator algorithm itself.
      fix: Drop that choice and call the framework's usual random functions.
    NCC_EVRF010:
      meaning: A convolution dilates both its input and its filter.
      cause: Both `lhs_dilation` and `rhs_dilation` exceed 1, as in a dilated transposed convolution.
      fix: Keep one, and get the other by inserting zeros beforehand.
    NCC_EVRF011:
      meaning: A convolution has both a stride and a dilated input.
      cause: Both `window_strides` and `lhs_dilation` exceed 1.
      fix: Upsample in a step of its own, or convolve with stride 1 and slice the result.
    NCC_EVRF017:
      meaning: A windowed reduction dilates its input.
      cause: A `reduce_window` has `base_dilation` above 1.
      fix: Interleave the reduction's initial value into the input yourself, and set the dilation to 1.
    NCC_EVRF018:
      meaning: A windowed reduction dilates its window.
      cause: Dilated pooling, or `window_dilation` above 1.
      fix: Pool strided slices of the input with an undilated window.
    NCC_EVRF019:
      meaning: A windowed reduction must have one input and one initial value.
      cause: A tuple of tensors is reduced in one call.
      fix: Reduce each tensor in a call of its own.
  dtypes:
    NCC_ESFH002:
      meaning: An unsigned 64-bit constant does not fit in 32 bits.
      cause: The compiler narrows 64-bit integers, and this value would change.
      fix: Keep constants below 2**32, or carry the value as two uint32 halves. A plain cast would wrap.
    NCC_ESPP004:
      meaning: The compiler cannot generate code for a dtype.
      cause: The graph holds a type such as float4_e2m1fn.
      fix: Convert to bfloat16, float16 or float32 before the tensor enters the graph.
    NCC_ESPP047:
      meaning: This 8-bit float format is not supported.
      cause: An input or weight has a type such as float8_e4m3fn that the target lacks.
      fix: Convert it to a 16-bit float on the host.
    NCC_EVRF004:
      meaning: The device has no complex numbers.
      cause: A complex tensor is in the graph, often from rotary embeddings or an FFT.
      fix: Carry real and imaginary parts as two real tensors, or do that step on the CPU.
    NCC_EVRF005:
      meaning: The FNUZ 8-bit float formats are not supported.
      cause: A tensor is float8_e4m3fnuz, float8_e4m3b11fnuz or float8_e5m2fnuz.
      fix: Convert it to a 16-bit float on the host.
    NCC_EVRF051:
      meaning: float8_e4m3fn needs trn3 or later.
      cause: The target is trn1 or trn2, or QuantizeMX is combined with the flag that reinterprets this type.
      fix: Use another dtype, or pass `--experimental-unsafe-fp8e4m3fn-as-fp8e4m3` with values scaled to within 240. For QuantizeMX, target trn3 without that flag.
    NCC_EVRF052:
      meaning: float8_e4m3 does not exist on targets after trn3.
      cause: The model was quantised for an earlier generation.
      fix: Switch to float8_e4m3fn.
  integers:
    NCC_EVRF013:
      meaning: Top-k does not take 32-bit or 64-bit integers.
      cause: An integer tensor reaches `topk`.
      fix: Cast it to float32 first, which is exact up to 2**24.
    NCC_EVRF016:
      meaning: A reducing scatter does not take integers or booleans.
      cause: The source or destination of `scatter_reduce` is not a float.
      fix: Cast both to float32, which is exact up to 2**24, and cast the result back.
    NCC_EVRF022:
      meaning: An arithmetic right shift needs a 32-bit first operand.
      cause: The shifted tensor has another width, such as int16.
      fix: Cast it to int32. The shift count can stay as it is.
    NCC_EVRF035:
      meaning: An integer matmul would be rounded through float32.
      cause: Its operands are int64, or int32 on trn2 and later.
      fix: Cast them to a float, or pass `--implicit-integer-downcast=dot`. Either is inexact above 2**24.
    NCC_EVRF060:
      meaning: An accumulating integer scatter would be rounded through float32.
      cause: An operation such as `scatter_add` or `index_add` works on int32 or int64.
      fix: Cast to float32, or pass `--implicit-integer-downcast=scatter`. Either is inexact above 2**24.
    NCC_EVRF061:
      meaning: An integer all-reduce would be rounded through float32.
      cause: Counts or indices in int32 or int64 are summed across ranks.
      fix: Cast to float32, or pass `--implicit-integer-downcast=all_reduce`. Either is inexact above 2**24.
    NCC_EVRF062:
      meaning: A power of int64 values would be narrowed to int32.
      cause: An int64 tensor, PyTorch's default integer type, reaches `pow`.
      fix: Cast to int32 or a float, or pass `--implicit-integer-downcast=pow` if results stay below 2**31.
    NCC_EVRF063:
      meaning: An integer reduce-scatter would be rounded through float32.
      cause: The collective's operands are int32 or int64.
      fix: Cast to float32, or pass `--implicit-integer-downcast=reduce_scatter`. Either is inexact above 2**24.
  shapes:
    NCC_EMOD025:
      meaning: A tensor's size is not known at compile time.
      cause: The model was compiled with dynamic shapes. Bounded ones count too.
      fix: Pass `dynamic=False` to `torch.compile`, and pad varying inputs to a few fixed sizes.
    NCC_EVRF031:
      meaning: A scatter writes beyond its destination.
      cause: Its indices come from a range longer than the indexed dimension.
      fix: Size the range, and the updates, from that dimension.
    NCC_EVRF056:
      meaning: A gather reads beyond its source.
      cause: A range of indices outruns the table, as when the sequence is longer than `max_position_embeddings`.
      fix: Shorten the sequence or range, or enlarge the table.
    NCC_EVRF064:
      meaning: The graph breaks XLA's shape rules.
      cause: A custom lowering or graph rewrite built a bad instruction, or the framework does not match the compiler.
      fix: Find the instruction in log-neuron-cc.txt and correct its shapes. If the graph is all the framework's, install versions from one release.
      blame: unknown
  quantize-mx:
    NCC_EVRF036:
      meaning: QuantizeMX cannot read its configuration.
      cause: Its `backend_config` is absent or is not JSON.
      fix: Build it with `json.dumps`, and include `dtype`.
    NCC_EVRF037:
      meaning: QuantizeMX takes one operand.
      cause: The call has none, or several.
      fix: Pass only the tensor to quantise. The scales are a result.
    NCC_EVRF038:
      meaning: QuantizeMX works only along one of the last two axes.
      cause: Its `dim`, which defaults to 0, names another.
      fix: Set `dim` to -1 or -2, transposing first if need be.
    NCC_EVRF039:
      meaning: QuantizeMX shares one scale among exactly 32 elements.
      cause: The configuration asks for another `block_size`.
      fix: Set it to 32, or leave it out.
    NCC_EVRF040:
      meaning: QuantizeMX does not have this way of choosing scales.
      cause: Its `scale_method` is not EMAX.
      fix: Set it to "EMAX", or leave it out.
    NCC_EVRF041:
      meaning: QuantizeMX takes only 16-bit floats.
      cause: The input has another dtype, such as float32.
      fix: Cast it to bfloat16 or float16.
    NCC_EVRF042:
      meaning: QuantizeMX has a wrong format or data result.
      cause: Its `dtype` is missing or unsupported, or the result is not declared as four values packed in each uint32.
      fix: Choose float8_e5m2 or float8_e4m3fn. Declare uint32 data in the input's shape, with the quantised axis a quarter as long.
    NCC_EVRF057:
      meaning: QuantizeMX has two results.
      cause: The declared result is not a pair.
      fix: Declare a tuple of the packed data and its scales.
    NCC_EVRF058:
      meaning: QuantizeMX cannot pack the quantised axis in fours.
      cause: That axis's length is not a multiple of 4.
      fix: Pad it to one.
  scaled-matmul:
    NCC_EVRF043:
      meaning: A scaled matmul takes four operands.
      cause: The call to `__op$block_scaled_dot` has another number.
      fix: Pass left, right, left scales and right scales, in that order.
    NCC_EVRF044:
      meaning: A scaled matmul's left operand is not packed.
      cause: Its dtype is not uint32.
      fix: Pass the data from QuantizeMX without casting it.
    NCC_EVRF045:
      meaning: A scaled matmul cannot produce this dtype.
      cause: The result is declared as neither float32 nor bfloat16.
      fix: Declare one of those, and cast afterwards.
    NCC_EVRF046:
      meaning: A scaled matmul's left operand is not a matrix.
      cause: It has fewer than two axes.
      fix: Give it an extra axis of length 1.
    NCC_EVRF047:
      meaning: A scaled matmul's right operand is not a matrix.
      cause: It has fewer than two axes.
      fix: Give it an extra axis of length 1.
    NCC_EVRF048:
      meaning: A scaled matmul's operands have different batch sizes.
      cause: Their batch axes multiply to different totals.
      fix: Broadcast or reshape one until the totals agree.
    NCC_EVRF049:
      meaning: A scaled matmul cannot read its configuration.
      cause: Its `backend_config` is broken JSON, or lists an axis that is not an integer.
      fix: Build it with `json.dumps` from lists of integers.
    NCC_EVRF050:
      meaning: A scaled matmul's contracted axes differ in length.
      cause: The wrong axis is named. Where none is, the last is taken on both sides.
      fix: Name each operand's contracted axis, and compare their lengths after packing.
    NCC_EVRF053:
      meaning: A scaled matmul uses one axis for both batch and contraction.
      cause: The batch list holds the contracted axis, by default the last.
      fix: Take that axis out of one of the lists.
    NCC_EVRF054:
      meaning: A scaled matmul names a batch axis that does not exist.
      cause: The index is negative, or not below the rank.
      fix: Count axes from 0. Negative indices do not wrap here.
    NCC_EVRF055:
      meaning: A scaled matmul names a contracted axis that does not exist.
      cause: The index is negative, or not below the rank.
      fix: Count axes from 0, writing the last as rank - 1.
