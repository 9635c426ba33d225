"""The network, in Gluon. model_torch.py is its twin."""

from trainbook.common.training.mxnet_backend import gluon, mx, nn

from .design import Design


def build(design: Design, outputs: int) -> gluon.Block:
    """Training and prediction both take their network from here."""
    net = nn.Dense(outputs, in_units=len(design.term_names), dtype="float64")
    net.initialize(mx.init.Zero())  # there is one minimum, so no symmetry to break
    net.bias.grad_req = "write" if design.intercept else "null"  # without an intercept, it stays 0
    return net
