# TPU v5e. Figures are per chip, but for vmem and spmem. Sources:
#   micro: Jouppi et al., IEEE Micro 2026
#   cloud: the Cloud TPU page for this version
#   jax: jax-ml/jax, jax/_src/tpu_info.py
#   xla: the limit that XLA's out-of-memory messages give
#   book: jax-ml/scaling-book
#   maxtext: AI-Hypercomputer/maxtext, accelerator_to_spec_map.py
#   fitted: by `podsim validate`, to this chip's rows in podsim/studies/calibration/measurements
#   common: by the same fit, as what all the measured chips have in common
name: v5e
cores: 1               # jax
cores_in_name: false   # cloud
mxu:
  count: 4             # jax
  side: 128            # jax
  peak: 197 TFLOP/s    # cloud
  formats: {bf16: 1, int8: 2, fp32: 0.16667}  # cloud; fp32 is an estimate: six bf16 passes
  efficiency: 0.94     # fitted
vector: 6.1 TOP/s      # estimate: 8x128 lanes x 4 ALUs x 1.5 GHz
vmem: 128 MiB          # jax
launch: 1.56 us        # common
ramp: 6.5 us           # common
grid_step: 0.5 us      # splash kernels on v5p and v6e: see docs/background/workloads.md
hbm:
  size: 16 GiB         # cloud
  usable: 0.984375     # xla: 15.75 of 16 GiB
  bandwidth: 819 GB/s  # cloud
  efficiency: 0.838    # fitted
ici:
  bandwidth: 50 GB/s   # micro
  efficiency: 0.844    # fitted
  latency: 1 us        # book
  launch: 1.88 us      # common
  barrier: 0.195 us    # fitted
  lone_call: 4.87 us   # fitted
  in_order: true       # estimate: as v4
  step: 0 us           # fitted
  small_slice_efficiency: 0.872  # fitted
  adding_passes: 3.41  # common
  wrap: full_axis      # maxtext
  axes: 2
  pod_chips: 256       # cloud
  pod_side: 16
dcn:                   # only v7x has been measured
  efficiency: 0.891    # common
  two_way_efficiency: 0.901  # common
  ramp: 16.6 ms        # common
  reduction: 4.79 GB/s  # common
  congestion: 0.33     # common
host:
  chips: 8             # cloud
  pcie: 16 GB/s        # book
  network: 3.125 GB/s  # book
training:
  efficiency: 0.931    # fitted
  attention: 0.995     # fitted
  copies: 0.909        # fitted
  low_precision: 1     # fitted
  experts: 0.79        # common
  sorting: 0.233       # common
serving:
  cache: 1             # measured in a plain loop, with a contiguous cache
  experts: 0.906       # fitted
  routing: 19.3 us     # common
  server: 0 ms         # the same
