"""Learning curves: an agent's gain and BLER against the steps for which it was trained."""
