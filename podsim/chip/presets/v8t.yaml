# TPU 8t. Figures are per chip, but for vmem and spmem. Nothing here is checked against a measurement. Sources:
#   google: Google Cloud, "Inside the eighth-generation TPU: an architecture deep dive", read in copies and summaries
#   press: reports of the announcement of 2026-04-22
#   jax: jax-ml/jax 0.12.2, tpu_info.py
#   v7x: an estimate, copied from the v7x preset
name: v8t
cores: 1                # jax
mxu:
  count: 2              # jax
  side: 256             # jax
  peak: 996.1 TFLOP/s   # jax
  # jax; fp4 is google's 12.6 PFLOP/s; fp32 is an estimate
  formats: {bf16: 1, int8: 1, fp8: 6.0003, int4: 12.0006, fp4: 12.64933, fp32: 0.16667}
  efficiency: 0.91      # v7x
vector: 72 TOP/s        # v7x
vmem: 128 MiB           # jax
launch: 1.56 us         # v7x
ramp: 6.5 us            # v7x
grid_step: 0.5 us       # v7x
hbm:
  size: 216 GiB         # google's 216 GB, which jax gives as 231e9 bytes
  bandwidth: 6528 GB/s  # google
  efficiency: 0.856     # v7x
ici:
  bandwidth: 200 GB/s   # estimate: twice v7x's, as press gives for 8i
  efficiency: 0.872     # v7x
  latency: 1 us         # v7x
  launch: 1.88 us       # v7x
  barrier: 3.79 us      # v7x
  lone_call: 4.65 us    # v7x
  in_order: true        # estimate: as v4
  step: 1.44 us         # v7x
  adding_passes: 3.41   # v7x
  wrap: cubes           # v7x
  axes: 3               # google
  pod_chips: 9600       # google
dcn:
  efficiency: 0.891     # v7x
  two_way_efficiency: 0.901  # v7x
  ramp: 16.6 ms         # v7x
  reduction: 4.79 GB/s  # v7x
  congestion: 0.33      # v7x
host:
  chips: 4              # v7x
  pcie: 64 GB/s         # estimate: twice v7x's, to keep ahead of the network
  network: 43.7 GB/s    # estimate: Virgo's 47 Pb/s among 134,400 chips (press)
  dram: {size: 960 GiB, bandwidth: 400 GB/s, efficiency: 0.5}  # v7x
sparsecore:
  count: 2              # jax
  tiles: 16             # jax
  lanes: 16             # jax
  spmem: 4 MiB          # jax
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
