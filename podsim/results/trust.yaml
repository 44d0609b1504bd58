# For each kind of work: the median and the worst error with each origin left out of its own fit, how many origins
# there are, and the chips that it has been measured on. benchmarks/refit.py writes these, and a test checks them.
kernel: {median: 0.148, worst: 1.125, origins: 6, chips: [v2, v5e, v6e, v7x]}
transfer: {median: 0.146, worst: 0.517, origins: 13, chips: [v4, v5e, v5p, v6e, v7x]}
small transfer: {median: 0.604, worst: 2.479, origins: 8, chips: [v4, v5e, v5p, v6e, v7x]}
between slices: {median: 0.389, worst: 0.695, origins: 1, chips: [v7x]}
training:
serving:
served:
embedding:
