"""A function for each MXNet operator, which takes a Step and returns the code that does the same in torch.

To add one, read every attribute through `step.attributes`, and add a case to tests/convert/cases.py.
"""

from . import activations, arithmetic, indexing, layers, normalization, pooling, recurrent, resizing, shapes

OPERATORS = {
    name: function
    for module in (activations, arithmetic, indexing, layers, normalization, pooling, recurrent, resizing, shapes)
    for name, function in module.OPERATORS.items()
}
