# For each kind of work: the median and the worst error with each origin left out of its own fit, how many origins
# there are, and the chips that it has been measured on. benchmarks/refit.py writes these, and a test checks them.
kernel: {median: 0.130, worst: 0.334, origins: 6, chips: [v2, v5e, v6e, v7x]}
transfer: {median: 0.069, worst: 0.568, origins: 13, chips: [v4, v5e, v5p, v6e, v7x]}
small transfer: {median: 0.114, worst: 0.837, origins: 8, chips: [v4, v5e, v5p, v6e, v7x]}
between slices: {median: 0.389, worst: 0.695, origins: 1, chips: [v7x]}
training: {median: 0.078, worst: 0.394, origins: 9, chips: [v5e, v5p, v6e, v7x]}
serving: {median: 0.117, worst: 0.490, origins: 5, chips: [v4, v5e]}
served: {median: 0.124, worst: 0.392, origins: 2, chips: [v6e, v7x]}
embedding: {median: 0.036, worst: 0.175, origins: 1, chips: [v4]}
# Not fitted: the rate of v6e is that of the one measurement.
host copy: {origins: 1, chips: [v6e]}
