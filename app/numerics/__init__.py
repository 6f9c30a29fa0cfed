"""Array helpers and compiled kernels that know nothing of crowdfunding."""
