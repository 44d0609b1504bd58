# TPU v5p. Figures are per chip, but for vmem and spmem. Sources:
#   micro: Jouppi et al., IEEE Micro 2026
#   cloud: the Cloud TPU page for this version
#   jax: jax-ml/jax, jax/_src/tpu_info.py
#   book: jax-ml/scaling-book
#   maxtext: AI-Hypercomputer/maxtext, accelerator_to_spec_map.py
#   fitted: by `podsim validate`, to this chip's rows in podsim/studies/calibration/measurements
#   common: by the same fit, as what all the measured chips have in common
name: v5p
cores: 2                # jax
cores_in_name: true     # cloud
mxu:
  count: 8              # jax
  side: 128             # jax
  peak: 459 TFLOP/s     # cloud
  formats: {bf16: 1, int8: 2, fp8: 1, fp32: 0.16667}  # cloud; fp32 is an estimate: six bf16 passes
  efficiency: 0.934     # common
vector: 14 TOP/s        # estimate: 2 cores x 8x128 lanes x 4 ALUs x 1.75 GHz
vmem: 64 MiB            # jax
launch: 1.56 us         # common
ramp: 6.5 us            # common
grid_step: 0.5 us       # splash kernels on v5p and v6e: see docs/background/workloads.md
hbm:
  size: 96 GiB          # cloud
  usable: 0.9895833333  # cloud: 95 of 96 GiB
  bandwidth: 2765 GB/s  # cloud
  efficiency: 0.838     # common
ici:
  bandwidth: 100 GB/s   # micro
  efficiency: 0.886     # fitted
  latency: 1 us         # book
  launch: 1.88 us       # common
  barrier: 2.89 us      # fitted
  lone_call: 2.51 us    # fitted
  in_order: true        # estimate: as v4
  step: 0.265 us        # fitted
  small_slice_efficiency: 0.595  # fitted
  adding_passes: 3.41   # common
  wrap: cubes           # maxtext
  axes: 3
  pod_chips: 8960       # cloud
  twist: true           # cloud
dcn:                    # only v7x has been measured
  efficiency: 0.891     # common
  two_way_efficiency: 0.901  # common
  ramp: 16.6 ms         # common
  reduction: 4.79 GB/s  # common
  congestion: 0.33      # common
host:
  chips: 4              # cloud
  pcie: 16 GB/s         # book
  network: 6.25 GB/s    # book
  dram: {size: 448 GiB, bandwidth: 400 GB/s, efficiency: 0.5}  # cloud; the rate is an estimate
sparsecore:
  count: 4              # jax
  tiles: 16             # jax
  lanes: 8              # jax
  spmem: 8 MiB          # jax
training:
  efficiency: 0.886     # fitted
  attention: 0.992      # fitted
  copies: 1.8           # fitted
  low_precision: 1      # fitted
  experts: 0.786        # fitted
  sorting: 0.224        # fitted
serving:
  cache: 0.587          # common
  experts: 0.918        # common
  routing: 19.3 us      # common
  server: 3.16 ms       # common
