# Compiler codes with no page of their own, known from release notes, public code and reports.
defaults: {basis: reported}
categories:
  on-chip-memory:
    NCC_IBIR092:
      meaning: An on-chip tile lives across the boundary of a device loop.
      cause: One PSUM tile is used in two loops that run on the device, as reported on trn1.
      fix: Give each loop its own accumulator.
    NCC_IBIR229:
      meaning: A tensor does not fit in an SBUF partition.
      cause: A tile's free axes hold too many bytes. Older compilers also tiled some graphs too coarsely.
      fix: Loop over the free axis in smaller tiles. For a graph without kernels, try smaller shapes or a newer compiler.
    NCC_IGCA030:
      meaning: The allocator ran out of on-chip memory.
      cause: Too much data is live at once. It has been seen with large spatial sizes in video models.
      fix: Use smaller tiles, or compile the model for a smaller piece of its input.
  access-patterns:
    NCC_IBIR243:
      meaning: An access pattern reaches outside its tensor.
      cause: An offset or stride is too large. In models it has come from stacking strided slices for position embeddings.
      fix: Check the view against the tensor's size. Compute constant tables on the host and pass them in.
    NCC_IBIR098:
      meaning: The hardware cannot generate this DMA's descriptors.
      cause: Hardware descriptor generation was forced for a strided pattern.
      fix: Leave `dge_mode` unset, or simplify the pattern.
    NCC_IBIR030:
      meaning: A run-time offset is used where none is allowed.
      cause: A `scalar_offset` is applied outside an access pattern.
      fix: Pass it to the tensor's `.ap()`, and give that view to the instruction.
    NCC_IBIR040 NCC_IBIR829:
      meaning: A compute operand starts at an offset known only at run time.
      cause: A dynamically indexed view feeds a compute instruction, as reported on trn1.
      fix: Copy the selected data by DMA into a tile of its own, and compute on that.
    NCC_IBIR158:
      meaning: An on-chip access pattern is illegal.
      cause: The strides, counts or offset of a view do not suit its tile.
      fix: Make the first stride the tile's elements per partition and keep the pattern inside the tile, or use plain slices.
    NCC_ITEN406:
      meaning: An access would need several partition axes.
      cause: The graph slices with a stride that the compiler cannot lay out.
      fix: Replace the strided slice with a reshape and a contiguous one, or do it on the CPU.
  instructions:
    NCC_IBVF027:
      meaning: An instruction reads two tensors from PSUM.
      cause: Two matmul results are combined directly.
      fix: Move one to SBUF with `nisa.tensor_copy` first.
    NCC_IBIR058:
      meaning: The target does not have this matmul tile size.
      cause: A 32 x 32 tile of the Tensor Engine was used on trn1.
      fix: Pad the stationary operand to at least 64 columns.
    NCC_IBIR322:
      meaning: A matmul's mode does not suit its operands. The compiler says only "Unspecified".
      cause: The `double_row` mode was given inputs that are not FP8.
      fix: Use FP8 for both operands, or leave the mode out.
    NCC_IBIR530:
      meaning: The target does not have this instruction.
      cause: An MX instruction, which needs trn3, was compiled for trn2.
      fix: Compile for trn3 if that is your hardware. Otherwise use `nisa.nc_matmul` on bfloat16 or FP8.
    NCC_IXCG863 NCC_IXCG864:
      meaning: An instruction failed the hardware's validity check.
      cause: Its engine lacks that operator or combination. Reports name `nl.mod`, and `activation_reduce` with `square`.
      fix: Build it from simpler steps, such as a square and then `nisa.tensor_reduce`. Work out remainders on the host where you can.
  kernel-interface:
    NCC_INKI003:
      meaning: The kernel has no output.
      cause: It returns nothing, which the simulator lets pass.
      fix: Allocate the result in `nl.shared_hbm`, write it and return it.
    NCC_INKI016:
      meaning: A library kernel refused its arguments.
      cause: One of its `kernel_assert` conditions is false. The message says which.
      fix: Change the shapes, dtypes or options at your call. Leave the assertion alone.
    NCC_IBIR440:
      meaning: An HBM buffer could not be allocated.
      cause: A collective's source or destination has no name.
      fix: Give each such `nl.ndarray` a distinct `name=`.
    NCC_IGCA090:
      meaning: A tensor marked as mutable is never written.
      cause: With these arguments, no path through the kernel stores to it.
      fix: Write it, or stop passing and returning it as an output.
  lnc:
    NCC_IXGM002:
      meaning: The two cores of an LNC 2 program have different control flow.
      cause: A kernel with a device loop was launched on one core of an LNC 2 graph, or only one core takes the loop.
      fix: Launch it with the graph's LNC, and give both cores the same device loops.
  operators:
    NCC_EVRF029:
      meaning: The target cannot sort.
      cause: The graph has a sort. Under XLA, `torch.topk` and `torch.histc` can turn into one, often in an MoE router.
      fix: Use an NKI top-k kernel or, for small k, repeat argmax and mask. Otherwise sort on the CPU.
  shapes:
    NCC_ESMP002:
      meaning: An index into a constant tensor is out of range.
      cause: It is not below the length of the axis that it indexes.
      fix: Correct the index, or enlarge the constant.
  size:
    NCC_IXTP002:
      meaning: The instruction count is over the compiler's threshold.
      cause: A large model was compiled as one graph.
      fix: Compile it block by block, or for smaller shapes.
    LUR015:
      meaning: Unrolling produced too many instructions.
      cause: The graph is very large, or an operation was split into tiny pieces.
      fix: Compile smaller shapes, shard the model, or use larger tiles.
  setup:
    F137:
      meaning: The compiler was killed.
      cause: The host ran out of memory.
      fix: Run fewer compiles at once, use a host with more memory, or pass `--optlevel 1`.
      blame: environment
    NCC_IDRV077:
      meaning: The folder for the compiler's artifacts is not empty.
      cause: NKI_ARTIFACTS_DIR still holds an earlier compile.
      fix: Point it at a new folder for each compile.
      blame: environment
  internal:
    NCC_IXRO002:
      meaning: The compiler lost track of an SBUF location.
      cause: Reported as a regression in neuronx-cc 2.25, on a KV cache's scatter.
      fix: Try another compiler release.
      blame: unknown
    NCC_INLA001:
      meaning: The back end stopped on an exception. Its text matters more than this code.
      cause: Usually the kernel's mistake, although labelled internal. "Allocated memory out of bound" is an SBUF or PSUM overflow, sized as partitions x bytes. A run-time index into SBUF is another cause.
      fix: For an overflow, shrink the tile or keep fewer alive. For a run-time index, fetch the data by DMA. Otherwise cut the code down until the error goes.
    TEN404:
      meaning: The tensorizer, which maps operations to tiles, failed.
      cause: It met a pattern that it cannot lower. "Too many strides" means an access with too many separate axes.
      fix: Simplify the indexing of the operation named in brackets, or copy to a contiguous tile first. Try a newer compiler.
    NCC_IBIR182:
      meaning: The compiler found a read of memory that nothing wrote.
      cause: Some releases did this wrongly when merging collectives fed by an NKI kernel.
      fix: Confirm that the kernel writes all of its output, then upgrade neuronx-cc.
      blame: unknown
    NCC_IBIR297:
      meaning: The back end rejected a model's generated code.
      cause: Not established. Reports involve very small NxD Inference test models on Neuron 2.28, and an unset LNC.
      fix: Set `logical_nc_config` to match the instance, and try the real model's dimensions or a newer compiler.
      blame: unknown
    NCC_ILIN902 NCC_IRPX902:
      meaning: A compiler pass crashed.
      cause: AWS has fixed compiler faults with these codes, in softmax gradients (ILIN902) and in comparisons of shard indices (IRPX902).
      fix: Upgrade neuronx-cc. If it stays, report it with the log and a small example.
      blame: unknown
    NCC_CFG015:
      meaning: A compiler failure that AWS's release notes name without describing.
      cause: Not published.
      fix: Try the newest neuronx-cc, then report it with the log.
      blame: unknown
      page: release-notes/components/compiler
    F134:
      meaning: The compiler ended abnormally.
      cause: One of its stages crashed. This line follows the real error, if there is one.
      fix: Read the errors above it and in log-neuron-cc.txt. If there are none, check the host's memory and try another compiler version.
      blame: unknown
