"""One code block through Sionna's LDPC encoder, QAM mapper, APP demapper and decoder."""

import warnings

import numpy as np
import torch
from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder
from sionna.phy.mapping import Demapper, Mapper

from lighttune_gym.nr import CodeBlock, circular_buffer

_ITERATIONS = 20
_SYMBOLS_AT_ONCE = 2000  # the demapper holds every (symbol, constellation point, bit)


class BitLevelChain:
    """Sends a code block on a flat channel and combines its transmissions.

    Sionna refuses rates at which bits repeat, so it encodes and decodes the circular buffer, and the bit selection
    and interleaving of TS 38.212 5.4.2 are done here.
    """

    def __init__(self, block: CodeBlock, transmissions: int) -> None:
        torch.set_num_threads(1)
        self._block = block
        self._length, starts = circular_buffer(block)
        selected = (np.array(starts[:transmissions])[:, None] + np.arange(block.coded_bits)) % self._length
        self._sent = torch.tensor(selected.reshape(transmissions, block.bits_per_symbol, -1).swapaxes(1, 2).ravel())

        # Past the longest codeword that Sionna allows, redundancy versions 0 and 2 together span the buffer.
        needed = int(selected.max()) + 1
        n = min(needed, block.info_bits * (3 if block.base_graph == 1 else 5))
        self._versions = [0] if needed == n else [0, 2]
        self._spans = torch.tensor((np.array(starts[: len(self._versions)])[:, None] + np.arange(n)) % self._length)
        with warnings.catch_warnings(action="ignore"):  # of rates outside the usual range
            self._encoder = LDPC5GEncoder(block.info_bits, n, bg=f"bg{block.base_graph}")
        self._decoder = LDPC5GDecoder(self._encoder, num_iter=_ITERATIONS, harq_mode=needed > n)
        self._mapper = Mapper("qam", block.bits_per_symbol)
        self._demapper = Demapper("app", "qam", block.bits_per_symbol)

    @torch.no_grad()
    def fails(self, sinr_db: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Send one random block at each SINR [block] and return which were not decoded."""
        n_blocks = len(sinr_db)
        payload = torch.tensor(rng.integers(2, size=(n_blocks, self._block.info_bits)), dtype=torch.float32)
        buffer = torch.zeros(n_blocks, self._length)
        buffer[:, self._spans] = self._encoder(payload, rv=self._versions)

        symbols = self._mapper(buffer[:, self._sent])
        noise_lin = torch.tensor(10 ** (-sinr_db / 10), dtype=torch.float32)[:, None].expand(symbols.shape).ravel()
        noise = torch.view_as_complex(torch.tensor(rng.standard_normal((len(noise_lin), 2), dtype=np.float32)))
        received = symbols.ravel() + noise * torch.sqrt(noise_lin / 2)
        pieces = zip(received.split(_SYMBOLS_AT_ONCE), noise_lin.split(_SYMBOLS_AT_ONCE), strict=True)
        llr = torch.cat([self._demapper(*piece) for piece in pieces]).reshape(n_blocks, -1)

        combined = torch.zeros(n_blocks, self._length).index_add_(1, self._sent, llr)
        # The decoder adds up the spans, so a bit that lies in both is shared between them.
        spans = combined[:, self._spans] / torch.bincount(self._spans.ravel())[self._spans]
        decoded = self._decoder(spans[:, 0]) if self._versions == [0] else self._decoder(spans, rv=self._versions)
        return (decoded != payload).any(dim=1).numpy()
