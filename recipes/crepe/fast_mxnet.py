"""A faster way to train CharCNN's convolution and maximum on a CPU. The tests compare it with the plain one."""

from functools import partial

from trainbook.common.training.mxnet_backend import autograd, nd, nn


def best_match_by_lookup(codes: nd.NDArray, embeddings: nd.NDArray, conv: nn.Conv1D) -> nd.NDArray:
    """The convolution's maximum over time, as (batch, filters).

    Only the winning window has a gradient. So find it without autograd, and score just that window with it.
    """
    options = conv._kwargs
    is_plain = (options["stride"], options["dilate"], options["pad"], options["num_group"]) == ((1,), (1,), (0,), 1)
    if not is_plain or conv.bias is not None or conv.act is not None:  # an edited one is no sum of look-ups
        return conv(embeddings.take(codes).transpose((0, 2, 1))).max(axis=2)
    weight = conv.weight.data()
    arange = partial(nd.arange, ctx=codes.context, dtype="int32")
    batch, time = codes.shape
    filters, embedding, kernel = weight.shape
    with autograd.pause():
        scores = conv(embeddings.take(codes).transpose((0, 2, 1)))
        start = nd.array(scores.asnumpy().argmax(-1), dtype="int32")  # (batch, filters); MXNet's argmax is slower
        places = start.expand_dims(1) + arange(batch * time).reshape(batch, time, 1)[:, :kernel]
        entries = codes.astype("int32").reshape(-1).take(places) * (kernel * filters)  # (batch, kernel, filters)
        entries = entries + arange(kernel * filters).reshape(1, kernel, filters)
    # What each character adds to each filter at each place in its window.
    table = nd.dot(embeddings, weight.transpose((1, 2, 0)).reshape(embedding, -1))  # (codes, kernel * filters)
    return table.reshape(-1).take(entries).sum(axis=1)
