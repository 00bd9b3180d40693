"""For maintainers, and not in the wheel. Run each as `python -m tools.NAME` in a checkout."""
