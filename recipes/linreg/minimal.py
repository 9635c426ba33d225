"""Linear regression with a Gluon Dense(1): python minimal.py a.csv, or main(path) in a notebook.

The file holds numbers and no header, with the target in the last column. Its last 20% is held out.
"""

import sys

import numpy as np

vars(np).setdefault("bool", bool)  # MXNet 1.9 needs this alias, and NumPy 1
from mxnet import autograd, gluon, init  # noqa: E402


def main(path: str, epochs: int | str = 5) -> None:
    table = np.loadtxt(path, np.float64, delimiter=",", encoding="utf-8-sig", ndmin=2)  # floats, even if it holds 0,0
    cut = len(table) * 4 // 5
    x = table[:cut, :-1]
    y = table[:cut, -1:]
    if (
        not np.isfinite(table).all()
        or np.linalg.matrix_rank((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300)) < x.shape[1]
    ):
        raise ValueError("A value is missing, or a column is constant or a combination of others.")

    # Whiten: with uncorrelated columns of unit size, a rate of 1 suits every table, in any units.
    basis, triangle = np.linalg.qr(x - x.mean(axis=0))
    dataset = gluon.data.ArrayDataset(basis * np.sqrt(cut), y)
    loader = gluon.data.DataLoader(dataset, batch_size=cut, last_batch="keep")  # "rollover" may give no batch at all

    net = gluon.nn.Dense(1, dtype="float64")  # the same type as the data
    net.initialize(init.Zero())
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1.0})
    half_squared_error = gluon.loss.L2Loss()  # make the loss once, then call it
    for _ in range(int(epochs)):
        for features, targets in loader:
            with autograd.record():
                loss = half_squared_error(net(features), targets)
            loss.backward()
            trainer.step(len(features))  # for every batch: the next backward overwrites the gradient

    # Back to the data's own units.
    slopes = np.linalg.solve(triangle, net.weight.data().asnumpy()[0] * np.sqrt(cut))
    intercept = net.bias.data().asscalar() - x.mean(axis=0) @ slopes
    errors = table[cut:, :-1] @ slopes + intercept - table[cut:, -1]
    print(f"intercept {intercept:.10g}")
    print("slopes", *(f"{slope:.10g}" for slope in slopes))
    print(f"test RMSE {np.sqrt(np.mean(errors**2)):.6g} on {len(errors)} rows")


if __name__ == "__main__" and "ipykernel" not in sys.modules:
    main(*sys.argv[1:])
