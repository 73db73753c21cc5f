version: 1
target: trn2
kernels:
  two_cores.py:
    lnc: 2
  matmul_mxfp8.py:
    target: trn3
