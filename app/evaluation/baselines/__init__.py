"""The methods that an evaluation compares: the served models, the papers' baselines, and ablations."""
