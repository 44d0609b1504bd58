# TPU v4. Figures are per chip, but for vmem and spmem. Sources:
#   isca23: Jouppi et al., ISCA 2023 (arXiv 2304.01433)
#   micro: Jouppi et al., IEEE Micro 2026
#   cloud: the Cloud TPU page for this version
#   jax: jax-ml/jax, jax/_src/tpu_info.py
#   xla: the limit that XLA's out-of-memory messages give
#   book: jax-ml/scaling-book
#   maxtext: AI-Hypercomputer/maxtext, accelerator_to_spec_map.py
#   ayaka: ayaka14732/tpu-v4-latency-numbers@35809bf, results/04_remote.md, and ayaka14732/pallas-tpu-tutorial@ff8867c
#   fitted: by `podsim validate`, to this chip's rows in podsim/studies/calibration/measurements
#   common: by the same fit, as what all the measured chips have in common
name: v4
cores: 2                # jax
cores_in_name: true     # cloud
mxu:
  count: 8              # jax
  side: 128             # jax
  peak: 275 TFLOP/s     # isca23
  formats: {bf16: 1, int8: 1, fp32: 0.16667}  # isca23; fp32 is an estimate: six bf16 passes
  efficiency: 0.934     # common
vector: 4.3 TOP/s       # estimate: 2 cores x 8x128 lanes x 2 ALUs x 1.05 GHz
vmem: 16 MiB            # jax
launch: 1.56 us         # common
ramp: 6.5 us            # common
grid_step: 0.5 us       # splash kernels on v5p and v6e: see docs/background/workloads.md
hbm:
  size: 32 GiB          # isca23
  usable: 0.9609375     # xla: 30.75 of 32 GiB
  bandwidth: 1200 GB/s  # isca23
  efficiency: 0.838     # common
ici:
  bandwidth: 50 GB/s    # micro
  efficiency: 0.869     # fitted
  latency: 0.46 us      # ayaka
  launch: 1.88 us       # common
  barrier: 6.61 us      # fitted
  lone_call: 3.59 us    # common
  in_order: true        # ayaka
  step: 1 us            # fitted
  small_slice_efficiency: 0.873  # fitted
  adding_passes: 3.41   # common
  wrap: cubes           # maxtext
  axes: 3
  pod_chips: 4096       # cloud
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
sparsecore:
  count: 4              # isca23
  tiles: 16             # isca23
  lanes: 8              # isca23
  spmem: 2.5 MiB        # isca23
training:
  efficiency: 0.886     # estimate: as v5p, which has the same arrays
  attention: 0.992      # estimate: as v5p
  copies: 1.8           # estimate: as v5p
  low_precision: 1      # estimate: as v5p
  experts: 0.786        # estimate: as v5p
  sorting: 0.224        # estimate: as v5p
serving:
  cache: 1              # measured in a plain loop, with a contiguous cache
  experts: 0.918        # common
  routing: 19.3 us      # common
  server: 0 ms          # the same
