"""From a failure to a finding, in stages that run one way: `reduce`, `explain`, `identify` and `record`.

Each stage takes what the one before it gave. `known` says whether a failure needs them at all, and `minimize` calls
them in order.
"""
