"""From the ids that a batch looks up to the `counts` that a step needs.

Given ids are counted one by one (`given`). So are generated ids (`generated`), which follow the laws in
`distributions`, unless it is cheaper to draw the counts themselves (`drawing`).
"""
