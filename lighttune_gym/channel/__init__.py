"""The radio channel: fading, and the SNR over time. All of it is a function of (scenario, seed, slot)."""
