# TPU v2. Figures are per chip, but for vmem and spmem. Sources:
#   micro: Jouppi et al., IEEE Micro 2026
#   cloud: the Cloud TPU page for this version
#   jax: jax-ml/jax, jax/_src/tpu_info.py
#   xla: the limit that XLA's out-of-memory messages give
#   book: jax-ml/scaling-book
#   fitted: by `podsim validate`, to this chip's rows in podsim/studies/calibration/measurements
#   common: by the same fit, as what all the measured chips have in common
name: v2
cores: 2               # jax
cores_in_name: true    # cloud
devices: 2             # jax
device_step: 3.04 us   # common
mxu:
  count: 2             # jax
  side: 128            # jax
  peak: 46 TFLOP/s     # micro
  formats: {bf16: 1, fp32: 0.16667}  # micro; fp32 is an estimate: six bf16 passes
  efficiency: 0.991    # fitted
vector: 1.4 TOP/s      # estimate: 1/32 of the bf16 peak, as on v5e and v5p
vmem: 16 MiB           # jax
launch: 1.56 us        # common
ramp: 6.5 us           # common
grid_step: 0.5 us      # splash kernels on v5p and v6e: see docs/background/workloads.md
hbm:
  size: 16 GiB         # micro
  usable: 0.935        # xla: 7.48 of each device's 8 GiB
  bandwidth: 700 GB/s  # micro
  efficiency: 0.838    # fitted
ici:
  bandwidth: 62 GB/s   # micro
  efficiency: 0.87     # common
  latency: 1 us        # book
  launch: 1.88 us      # common
  barrier: 2.96 us     # common
  lone_call: 3.59 us   # common
  in_order: true       # estimate: as v4
  step: 0.435 us       # common
  small_slice_efficiency: 0.785  # common
  adding_passes: 3.41  # common
  wrap: full_pod       # estimate for slices below a pod
  axes: 2
  pod_chips: 256       # cloud
  pod_side: 16
host:
  chips: 4             # cloud
sparsecore:
  count: 2             # micro
training:
  efficiency: 0.846    # common
  attention: 0.995     # common
  copies: 1.62         # common
  low_precision: 0.988  # common
  experts: 0.79        # common
  sorting: 0.233       # common
serving:
  cache: 1             # estimate: as v4
  experts: 0.918       # common
  routing: 19.3 us     # common
  server: 0 ms         # the same
