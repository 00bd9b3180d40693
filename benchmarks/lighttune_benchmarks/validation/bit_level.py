"""The error model against half points measured with a real LDPC chain."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import brentq

from lighttune_benchmarks.validation.check import Check, read_reference
from lighttune_gym.nr import mcs_schemes, transport_block
from lighttune_gym.phy import block_error_rate


def _shift_to_half_db(sinr_db: np.ndarray, mcs: int, mcs_table: int) -> float:
    return brentq(lambda shift_db: block_error_rate(sinr_db + shift_db, mcs, mcs_table) - 0.5, -20, 20, xtol=1e-3)


def half_points(quick: bool) -> Iterator[Check]:
    """Our half point minus the bit-level one, in dB."""
    for row in read_reference("awgn.jsonl").itertuples():
        shift_db = _shift_to_half_db(np.full((row.rank, row.n_prb), row.snr_db_at_half), row.mcs, row.mcs_table)
        name = f"AWGN, table {row.mcs_table} MCS {row.mcs}, {row.n_prb} PRBs"
        yield Check(name, f"{row.snr_db_at_half:.2f} dB", shift_db, -0.25, 0.25)
    for row in read_reference("fading.jsonl").itertuples():
        shift_db = _shift_to_half_db(np.array(row.sinr_db_at_half), row.mcs, row.mcs_table)
        name = f"{row.channel}, table {row.mcs_table} MCS {row.mcs}, {row.n_prb} PRBs, rank {row.rank}"
        yield Check(name, "a frozen channel", shift_db, -0.5, 0.5)
    for row in read_reference("harq.jsonl").itertuples():
        scheme = mcs_schemes(row.mcs_table)[row.mcs]
        n_prb = row.coded_bits // (132 * scheme.bits_per_symbol)
        block = transport_block(scheme, n_prb=n_prb, rank=1, data_re_per_prb=132).code_block
        for count in 1, 2, 4:
            half_db = getattr(row, f"snr_db_at_half_{count}tx")
            shift_db = _shift_to_half_db(np.full((count, 1, n_prb), half_db), row.mcs, row.mcs_table)
            name = f"HARQ, table {row.mcs_table} MCS {row.mcs}, {count} transmissions"
            yield Check(name, f"{half_db:.2f} dB, {row.info_bits} bits (ours {block.info_bits})", shift_db, -0.5, 0.5)
