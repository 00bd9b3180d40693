"""Rule-based and Bayesian agents, and the two oracles."""
