"""Block sizes, codebooks and correlation matrices against the standard's."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lighttune_benchmarks.validation.check import Check, read_reference
from lighttune_gym.nr import correlation_matrix, mcs_of_cqi, mcs_schemes, precoders, transport_block

CORRELATION_NAMES = {"Low": "low", "Medium": "medium", "MediumA": "medium_a", "High": "high"}
_ALL_CORRELATIONS = CORRELATION_NAMES | {"XP-Medium": "xp_medium", "XP-High": "xp_high"}


def standard_tables(quick: bool) -> Iterator[Check]:
    """Entries that differ, or the largest difference."""
    vectors = pd.concat([read_reference("tbs_vectors.csv"), read_reference("tbs_disagreements.csv")])
    wrong = 0
    for row in vectors.itertuples():
        n_re = 12 * row.n_symbols - row.dmrs_re_per_prb - row.overhead
        block = transport_block(mcs_schemes(row.table)[row.mcs], n_prb=row.n_prb, rank=row.layers, data_re_per_prb=n_re)
        ours = block.size_bits, block.code_block.base_graph, block.n_code_blocks
        wrong += ours != (row.tbs, row.base_graph, row.n_code_blocks)
    yield Check("Block size, base graph, code blocks", f"{len(vectors)} vectors", wrong, 0, 0)

    channels = read_reference("csi_reference_channels.csv").query("cqi_table == mcs_table")
    wrong = sum(mcs_of_cqi(row.cqi_table)[row.cqi] != row.mcs for row in channels.itertuples())
    yield Check("MCS of each CQI", f"TS 38.101-4 A.4, {len(channels)} rows", wrong, 0, 0)

    for n_tx in 2, 4:
        table = read_reference(f"codebook_{n_tx}port.csv")
        table = table.sort_values(list(table.columns[:-2]))
        ours_flat = np.concatenate([precoders(n_tx, rank).ravel() for rank in range(1, n_tx + 1)])
        error = np.abs(ours_flat - (table["re"] + 1j * table["im"]).to_numpy()).max()
        yield Check(f"Codebook, {n_tx} ports", "TS 38.214 5.2.2.2.1", error, 0, 1e-6)

    errors = []
    for (level, n_tx, n_rx, lift), entries in read_reference("correlation_matrices.csv").groupby(
        ["level", "n_tx", "n_rx", "a"]
    ):
        if level in _ALL_CORRELATIONS:
            # The standard prints some matrices lifted, so that they stay positive after rounding.
            lifted = (correlation_matrix(_ALL_CORRELATIONS[level], n_tx, n_rx) + lift * np.eye(n_tx * n_rx)) / (
                1 + lift
            )
            errors.append(np.abs(lifted[entries["row"], entries["col"]] - entries["value"]).max())
    yield Check("Correlation matrices", f"TS 38.101-4 B.2.3.1, {len(errors)} matrices", max(errors), 0, 1e-4)
