"""`python -m lighttune_benchmarks` is `lighttune`."""

from lighttune_benchmarks.cli import main

main()
