"""The RNNME's peer: a PyTorch LSTM with an adaptive softmax, on one thread.

Prints JSON: the words a CPU second of each precision, shape and batch that a user might choose.
"""

import argparse
import itertools
import json
import time
import warnings

import torch

from loglin.lm.corpus import TextCorpus

STEPS, BATCHES_TIMED = 32, 6
CUTOFFS = (1000, 6000)


class Model(torch.nn.Module):
    """A `projected` LSTM feeds its projection back, as ours does. Only the other kind has a oneDNN kernel."""

    def __init__(self, words: int, hidden: int, projected: bool) -> None:
        super().__init__()
        width = hidden // 2
        self.embedding = torch.nn.Embedding(words, width, sparse=True)
        self.lstm = torch.nn.LSTM(width, hidden, proj_size=width * projected)
        self.projection = torch.nn.Identity() if projected else torch.nn.Linear(hidden, width, bias=False)
        self.softmax = torch.nn.AdaptiveLogSoftmaxWithLoss(width, words, [n for n in CUTOFFS if n < words], 2)

    def forward(self, ids: torch.Tensor, state: tuple | None) -> tuple[torch.Tensor, tuple]:
        outputs, state = self.lstm(self.embedding(ids[:-1]), state)
        loss = self.softmax(self.projection(outputs).flatten(0, 1), ids[1:].flatten()).loss
        return loss, tuple(each.detach() for each in state)


def words_a_second(
    ids: torch.Tensor, words: int, hidden: int, dtype: torch.dtype, projected: bool, streams: int
) -> float:
    """The weights too have this type, which is faster than mixed precision and would learn less."""
    model, state = Model(words, hidden, projected).to(dtype), None
    dense = [weights for name, weights in model.named_parameters() if "embedding" not in name]
    optimisers = torch.optim.Adam(dense, 0.002, fused=True), torch.optim.SGD(model.embedding.parameters(), 1)
    columns = ids[: len(ids) // streams * streams].view(streams, -1).T.contiguous()
    for batch in range(-2, BATCHES_TIMED):
        if batch == 0:
            began = time.process_time()
        loss, state = model(columns[(batch + 2) * STEPS :][: STEPS + 1], state)
        loss.backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
    return BATCHES_TIMED * STEPS * streams / (time.process_time() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text")
    parser.add_argument("--hidden", type=int, required=True)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "LSTM with projections")
    with TextCorpus([arguments.text]) as corpus:
        corpus.use(corpus.vocabulary.by_frequency())
        ids, words = torch.from_numpy(corpus.read()).long(), len(corpus.vocabulary)
    dtypes = [torch.float32, *[torch.bfloat16] * torch.ops.mkldnn._is_mkldnn_bf16_supported()]
    speeds = {}
    for dtype, projected, streams in itertools.product(dtypes, (True, False), (48, 128)):
        name = (
            f"{str(dtype).removeprefix('torch.')}, {'' if projected else 'not '}projected, {streams} streams"
        )
        speeds[name] = words_a_second(ids, words, arguments.hidden, dtype, projected, streams)
    print(json.dumps(speeds))


if __name__ == "__main__":
    main()
