"""The default model: a log-linear ranker over walks, priors and live status, weighted on recent history."""
