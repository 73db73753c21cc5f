# Statuses of the Neuron runtime, numbered as in its nrt_status.h.
defaults: {basis: documented, blame: environment, page: neuron-runtime/nrt-troubleshoot}
categories:
  runtime:
    NRT_FAILURE:
      status: 1
      meaning: The runtime failed without a more exact status.
      cause: At start-up, usually a missing driver or cores that another process holds.
      fix: Read the ERROR lines before it, and run `neuron-ls` to see the devices and their users.
      blame: unknown
    NRT_INVALID:
      status: 2
      meaning: The runtime rejected a NEFF or an argument.
      cause: The NEFF is for another target or LNC, or a tensor's name or size differs from the compiled one.
      fix: Compile again for this instance, with the inputs that you pass.
      blame: unknown
    NRT_INVALID_HANDLE:
      status: 3
      meaning: A handle does not refer to a live object.
      cause: The host program used a model or tensor after freeing it, or after a failed load.
      fix: Check the load's status and the object's lifetime in the caller.
    NRT_RESOURCE:
      status: 4
      meaning: The runtime could not allocate something, most often device memory.
      cause: The loaded models and tensors fill HBM.
      fix: Unload what is unused, lower the batch size or sequence length, or shard over more cores.
    NRT_TIMEOUT:
      status: 5
      meaning: Execution did not finish in time.
      cause: A device loop never ends, a rank misses a collective, or the work is simply long.
      fix: Check loop bounds and that all ranks run the same graph. Only then raise NEURON_RT_EXEC_TIMEOUT.
      blame: unknown
    NRT_QUEUE_FULL:
      status: 7
      meaning: The execution queue has no room.
      cause: Requests arrive faster than they finish.
      fix: Wait for earlier ones before submitting more.
    NRT_LOAD_NOT_ENOUGH_NC:
      status: 9
      meaning: The NEFF needs more cores than this process has.
      cause: The instance is too small, or the process sees only some of its cores.
      fix: Check NEURON_RT_VISIBLE_CORES and NEURON_RT_NUM_CORES, or compile for fewer cores.
    NRT_UNSUPPORTED_NEFF_VERSION:
      status: 10
      meaning: The runtime cannot read this NEFF's format.
      cause: The compiler is newer than the runtime.
      fix: Install both from one Neuron release.
    NRT_FAIL_HOST_MEM_ALLOC:
      status: 11
      meaning: The host is out of memory.
      cause: Too many processes or models share it, or a container limits it.
      fix: Free host memory or raise the limit.
    NRT_UNINITIALIZED:
      status: 13
      meaning: The runtime was called before it had started.
      cause: The call to `nrt_init` failed or never happened.
      fix: Cure the first start-up error in the log.
    NRT_CLOSED:
      status: 14
      meaning: The runtime was called after it had shut down.
      cause: A thread or destructor outlived `nrt_close`.
      fix: Finish work and free models before closing.
    NRT_QUEUE_EMPTY:
      status: 15
      meaning: A queue had nothing to read.
      cause: The caller asked before any data arrived.
      fix: Submit work first, or ask again later.
    NRT_EXEC_BAD_INPUT:
      status: 1002
      meaning: The inputs are not those that the NEFF expects.
      cause: One is missing, or differs in name or size.
      fix: Pass the compiled shapes and dtypes, or compile for the new ones.
      blame: unknown
    NRT_EXEC_COMPLETED_WITH_NUM_ERR:
      status: 1003
      meaning: The run produced NaN.
      cause: An overflow, 0/0, a read of an unwritten tile, or NaN among the inputs.
      fix: Check the inputs, initialise every tile, subtract the maximum before `exp`, and accumulate in float32.
      blame: kernel
    NRT_EXEC_COMPLETED_WITH_ERR:
      status: 1004
      meaning: The run ended with an error that is not numerical.
      cause: Either the program or the hardware. The runtime's log says more.
      fix: Discard the outputs and read the ERROR lines before this one.
      blame: unknown
    NRT_EXEC_NC_BUSY:
      status: 1005
      meaning: The core is in use.
      cause: Another process or model holds it, often a notebook.
      fix: Find the holder with `neuron-ls` and wait for it, or choose a free core with NEURON_RT_VISIBLE_CORES.
    NRT_EXEC_OOB:
      status: 1006
      meaning: An indirect access went out of bounds.
      cause: An index computed at run time lies outside its tensor, such as a padding value or a token beyond the vocabulary.
      fix: Check or clamp the index tensor. Make the DMA skip such indices only where they are meant as padding.
      blame: kernel
    NRT_COLL_PENDING:
      status: 1100
      meaning: A collective has not finished yet.
      cause: It is still waiting for data or for other ranks.
      fix: Wait. If it never ends, find the rank that did not join.
    NRT_EXEC_SW_NQ_OVERFLOW:
      status: 1204
      meaning: A notification queue overflowed.
      cause: The run emitted more events than it holds, typically with DGE notifications on for profiling.
      fix: Unset NEURON_RT_ENABLE_DGE_NOTIFICATIONS, or profile a smaller run.
  hardware:
    NRT_HW_ERROR:
      status: 6
      meaning: The device failed.
      cause: A hardware fault, which `dmesg` may describe.
      fix: Run again, and move to another instance if it recurs.
    NRT_EXEC_UNIT_UNRECOVERABLE:
      status: 101
      meaning: A core is unusable until it is reset.
      cause: An earlier run hit a fatal error.
      fix: Restart the process and deal with the first error in its log.
      blame: unknown
    NRT_EXEC_HW_ERR_COLLECTIVES:
      status: 1200
      meaning: A collective is stuck.
      cause: Another worker failed, possibly in hardware.
      fix: Find the earliest error among all ranks' logs, and start there.
    NRT_EXEC_HW_ERR_HBM_UE:
      status: 1201
      meaning: HBM has an error that cannot be repaired.
      cause: Faulty device memory.
      fix: Discard the results and move to another instance.
    NRT_EXEC_HW_ERR_NC_UE:
      status: 1202
      meaning: On-chip memory had a parity error.
      cause: A hardware fault in a core.
      fix: Discard the results and move to another instance.
    NRT_EXEC_HW_ERR_DMA_ABORT:
      status: 1203
      meaning: A DMA engine gave up.
      cause: A transfer had an invalid address, or the hardware failed.
      fix: Run a known good kernel on that core. If it works, examine your offsets and access patterns.
      blame: unknown
    NRT_EXEC_HW_ERR_REPAIRABLE_HBM_UE:
      status: 1205
      meaning: HBM has an error that can be repaired.
      cause: Faulty device memory.
      fix: Discard the results, and have the instance's owner reload the driver or reboot.
    NRT_NETWORK_PROXY_FAILURE:
      status: 1206
      meaning: A transfer over EFA failed.
      cause: A peer died, or the network between the instances is not set up.
      fix: Check the other nodes' logs, the EFA installation and the security group.
