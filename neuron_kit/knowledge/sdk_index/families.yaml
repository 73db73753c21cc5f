# For codes that the index lacks, by the three letters that name a part of the compiler.
VRF HCA UOC SPP SFH SMP MOD:
  category: operators
  meaning: Its family checks a model's graph before code is generated.
  cause: Usually an operator, dtype or shape that the target does not support.
  fix: Find the operation that the message names, and cast it, rewrite it or move it to the CPU.
OOM XSP:
  category: hbm
  meaning: Its family concerns device memory.
  cause: Usually tensors that together exceed HBM.
  fix: Compile smaller shapes, or shard the model over more cores.
XTP LUR:
  category: size
  meaning: Its family concerns the size of the generated program.
  cause: Usually too much unrolled work in one graph.
  fix: Compile smaller shapes, use larger tiles, or split the model.
BIR BVF XCG:
  category: instructions
  meaning: Its family checks single instructions against the hardware.
  cause: Usually an operand's memory, dtype, partition range or access pattern, even when labelled internal.
  fix: Run `neuron-kit check` for the same target, and simplify the instruction that the message names.
GCA:
  category: on-chip-memory
  meaning: Its family assigns memory to tensors.
  cause: Usually too many or too large tiles alive at once.
  fix: Shrink tiles, and allocate each inside the loop that uses it.
NKI:
  category: kernel-interface
  meaning: Its family joins NKI kernels to the graph.
  cause: Usually a kernel's arguments, results or LNC.
  fix: Run `neuron-kit check` with the caller's shapes, and compare the kernel's LNC with the graph's.
ARG DRV DVR:
  category: setup
  meaning: Its family concerns how the compiler was started.
  cause: Usually a flag, a path or a mix of SDK versions.
  fix: Try without NEURON_CC_FLAGS, and run `neuron-kit doctor --sdk`.
NRT:
  category: runtime
  meaning: It comes from the runtime, not the compiler.
  cause: The runtime's ERROR lines before it usually say.
  fix: Run again with NEURON_RT_LOG_LEVEL=INFO, and see whether a known good kernel runs.
  page: neuron-runtime/nrt-troubleshoot
other:
  category: internal
  meaning: It has the form of a compiler code.
  cause: Code that a compiler pass cannot handle, or a fault in that pass.
  fix: Start from the first error in log-neuron-cc.txt. Cut the code down until it goes, try a newer compiler, and report the small case to AWS.
