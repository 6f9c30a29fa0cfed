"""Speed and memory, as ratios against a peer or a baseline measured in the same run."""
