description: A training step with a priority, beside a noisy neighbour, while a cable fails and recovers
topology:
  base: v5p-4x4x4
  faults:
    - {link: [0, 1], at: 50 ms, until: 100 ms}
  reroute_time: 20 ms
jobs:
  # The two jobs have alternate planes of the cube, so they share the links along x.
  - name: training
    chips: [0-15, 32-47]
    axes: {fsdp: 32}
    program:
      - transformer: {model: llama-3.1-8b, sequence_length: 256, batch: 32, priority: 1}
  - name: neighbour
    chips: [16-31, 48-63]
    program:
      - repeat: {times: 7, program: [{all_to_all: {size: 2 GB}}, {compute: {time: 5 ms}}]}
