# TPU v7x. Figures are per chip, but for vmem and spmem. Sources:
#   micro: Jouppi et al., IEEE Micro 2026
#   cloud: the Cloud TPU page for this version
#   jax: jax-ml/jax, jax/_src/tpu_info.py
#   xla: the limit that XLA's out-of-memory messages give
#   book: jax-ml/scaling-book
#   maxtext: AI-Hypercomputer/maxtext, accelerator_to_spec_map.py
#   health: GoogleCloudPlatform/cluster-health-scanner@90211ec, tpu-collectives/thresholds.yaml
#   fitted: by `podsim validate`, to this chip's rows in podsim/studies/calibration/measurements
#   common: by the same fit, as what all the measured chips have in common
name: v7x
cores: 2                # jax
cores_in_name: true     # cloud
devices: 2              # jax
device_link: 600 GB/s   # cloud: six times an ICI link
device_step: 3.04 us    # common
mxu:
  count: 4              # jax
  side: 256             # jax
  peak: 2307 TFLOP/s    # cloud
  formats: {bf16: 1, fp8: 2, fp32: 0.16667}  # cloud; fp32 is an estimate: six bf16 passes
  efficiency: 0.91      # fitted
vector: 72 TOP/s        # estimate: 1/32 of the bf16 peak, as on v5e and v5p
vmem: 64 MiB            # jax
launch: 1.56 us         # common
ramp: 6.5 us            # common
grid_step: 0.5 us       # splash kernels on v5p and v6e: see docs/background/workloads.md
hbm:
  size: 192 GiB         # cloud
  usable: 0.9869791667  # xla: 94.75 of each device's 96 GiB
  bandwidth: 7380 GB/s  # cloud
  efficiency: 0.856     # fitted
ici:
  bandwidth: 100 GB/s   # micro
  efficiency: 0.872     # fitted
  latency: 1 us         # book
  launch: 1.88 us       # common
  barrier: 3.79 us      # fitted
  lone_call: 4.65 us    # fitted
  in_order: true        # estimate: as v4
  step: 1.44 us         # fitted
  small_slice_efficiency: 1  # health: its pass marks leave no room for a loss
  adding_passes: 3.41   # common
  wrap: cubes           # maxtext
  axes: 3
  pod_chips: 9216       # cloud
dcn:                    # only v7x has been measured
  efficiency: 0.891     # common
  two_way_efficiency: 0.901  # common
  ramp: 16.6 ms         # common
  reduction: 4.79 GB/s  # common
  congestion: 0.33      # common
host:
  chips: 4              # cloud
  pcie: 32 GB/s         # estimate: the raw rate of v6e
  network: 12.5 GB/s    # book
  dram: {size: 960 GiB, bandwidth: 400 GB/s, efficiency: 0.5}  # cloud; the rate is an estimate
sparsecore:
  count: 4              # jax
  tiles: 16             # jax
  lanes: 16             # jax
  spmem: 8 MiB          # jax
  clock: 1.75 GHz       # estimate: as v5p
training:
  efficiency: 0.827     # fitted
  attention: 1          # fitted
  copies: 2.02          # fitted
  low_precision: 0.968  # fitted
  experts: 0.789        # fitted
  sorting: 0.236        # fitted
serving:
  cache: 0.587          # common
  experts: 0.935        # fitted
  routing: 19.3 us      # common
  server: 3.16 ms       # common
