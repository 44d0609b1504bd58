# TPU 8i. Figures are per chip, but for vmem and spmem. Nothing here is checked against a measurement. Sources:
#   google: Google Cloud, "Inside the eighth-generation TPU: an architecture deep dive", read in copies and summaries
#   press: reports of the announcement of 2026-04-22
#   jax: jax-ml/jax 0.12.2, tpu_info.py
#   v7x: an estimate, copied from the v7x preset
name: v8i
cores: 2                # jax
devices: 2              # jax
device_step: 3.04 us    # v7x
mxu:
  count: 4              # jax
  side: 256             # jax
  peak: 1101 TFLOP/s    # jax
  formats: {bf16: 1, fp8: 8, fp4: 9.17348, fp32: 0.16667}  # jax; fp4 is google's 10.1 PFLOP/s; fp32 is an estimate
  efficiency: 0.91      # v7x
vector: 72 TOP/s        # v7x
vmem: 192 MiB           # jax
launch: 1.56 us         # v7x
ramp: 6.5 us            # v7x
grid_step: 0.5 us       # v7x
hbm:
  size: 288 GiB         # google's 288 GB, which jax gives as 309e9 bytes
  bandwidth: 8601 GB/s  # google
  efficiency: 0.856     # v7x
ici:
  bandwidth: 171.4 GB/s # estimate: 19.2 Tb/s (press) over both directions of Boardfly's seven links a chip
  efficiency: 0.872     # v7x
  latency: 1 us         # v7x
  launch: 1.88 us       # v7x
  barrier: 3.79 us      # v7x
  lone_call: 4.65 us    # v7x
  in_order: true        # estimate: as v4
  step: 1.44 us         # v7x
  adding_passes: 3.41   # v7x
  family: boardfly      # google
  pod_chips: 1152       # google
dcn:
  efficiency: 0.891     # v7x
  two_way_efficiency: 0.901  # v7x
  ramp: 16.6 ms         # v7x
  reduction: 4.79 GB/s  # v7x
  congestion: 0.33      # v7x
host:
  chips: 4              # estimate: one board
  pcie: 32 GB/s         # v7x
  network: 12.5 GB/s    # v7x
  dram: {size: 960 GiB, bandwidth: 400 GB/s, efficiency: 0.5}  # v7x
sparsecore:
  count: 2              # jax: one for each device
  tiles: 4              # jax
  lanes: 16             # jax
  spmem: 2 MiB          # jax
  clock: 1.75 GHz       # v7x
training:
  efficiency: 0.827     # v7x
  attention: 1          # v7x
  copies: 2.01          # v7x
  low_precision: 0.968  # v7x
  experts: 0.789        # v7x
  sorting: 0.236        # v7x
serving:
  cache: 0.587          # v7x
  experts: 0.935        # v7x
  routing: 19.3 us      # v7x
  server: 3.16 ms       # v7x
