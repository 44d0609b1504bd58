# TPU v6e. Figures are per chip, but for vmem and spmem. Sources:
#   micro: Jouppi et al., IEEE Micro 2026
#   cloud: the Cloud TPU page for this version
#   jax: jax-ml/jax, jax/_src/tpu_info.py
#   xla: the limit that XLA's out-of-memory messages give
#   book: jax-ml/scaling-book
#   maxtext: AI-Hypercomputer/maxtext, accelerator_to_spec_map.py
#   health: GoogleCloudPlatform/cluster-health-scanner@90211ec, tpu-collectives/thresholds.yaml
#   xprof: openxla/xprof@01d85deb, xprof/convert/test_xplanes/tpu_inference_2.xplane.pb
#   fitted: by `podsim validate`, to this chip's rows in podsim/studies/calibration/measurements
#   common: by the same fit, as what all the measured chips have in common
name: v6e
cores: 1                # jax
cores_in_name: false    # cloud
mxu:
  count: 2              # jax
  side: 256             # jax
  peak: 918 TFLOP/s     # cloud
  formats: {bf16: 1, int8: 2, fp8: 1, fp32: 0.16667}  # cloud; fp32 is an estimate: six bf16 passes
  efficiency: 0.911     # fitted
vector: 29 TOP/s        # estimate: 1/32 of the bf16 peak, as on v5e and v5p
vmem: 128 MiB           # jax
launch: 1.56 us         # common
ramp: 6.5 us            # common
grid_step: 0.5 us       # splash kernels on v5p and v6e: see docs/background/workloads.md
hbm:
  size: 32 GiB          # cloud
  usable: 0.9765625     # xla: 31.25 of 32 GiB
  bandwidth: 1638 GB/s  # cloud
  efficiency: 0.817     # fitted
ici:
  bandwidth: 100 GB/s   # micro
  efficiency: 0.874     # fitted
  latency: 1 us         # book
  launch: 1.88 us       # common
  barrier: 2.19 us      # fitted
  lone_call: 2.62 us    # fitted
  in_order: true        # estimate: as v4
  step: 0 us            # fitted
  small_slice_efficiency: 1  # health: its pass marks leave no room for a loss
  adding_passes: 3.41   # common
  wrap: full_axis       # maxtext
  axes: 2
  pod_chips: 256        # cloud
  pod_side: 16
dcn:                    # only v7x has been measured
  efficiency: 0.891     # common
  two_way_efficiency: 0.901  # common
  ramp: 16.6 ms         # common
  reduction: 4.79 GB/s  # common
  congestion: 0.33      # common
host:
  chips: 8              # cloud
  pcie: 27.7 GB/s       # xprof: 5 GiB in 194 ms; book gives 32 GB/s raw
  network: 12.5 GB/s    # book
  dram: {size: 1440 GiB, bandwidth: 400 GB/s, efficiency: 0.5}  # cloud; the rate is an estimate
sparsecore:
  count: 2              # jax
  tiles: 16             # jax
  lanes: 8              # jax
  spmem: 4 MiB          # jax
  clock: 1.75 GHz       # estimate: as v5p
training:
  efficiency: 0.765     # fitted
  attention: 0.988      # fitted
  copies: 1.36          # fitted
  low_precision: 0.984  # fitted
  experts: 0.79         # common
  sorting: 0.233        # common
serving:
  cache: 0.587          # common
  experts: 0.918        # common
  routing: 19.3 us      # common
  server: 3.16 ms       # common
