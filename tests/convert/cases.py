"""Small symbols with attributes drawn at random. Each case takes MXNet's `sym` and a Draw, and returns a symbol."""

import random

CASES = {}


class Draw(random.Random):
    """Random attributes, and variables whose shapes it remembers."""

    def __init__(self, sym, seed):
        super().__init__(seed)
        self.sym, self.shapes, self.ranges, self.dtype = sym, {}, {}, "float32"

    def input(self, *shape, between=None):
        """Whole numbers within `between`, if that is given."""
        name = f"input{len(self.shapes)}"
        self.shapes[name], self.ranges[name] = shape, between
        return self.sym.var(name)

    def sizes(self, count, low, high):
        return tuple(self.randint(low, high) for _ in range(count))

    def flag(self):
        return self.random() < 0.5

    def some(self, **attributes):
        """Leaves a third of them out, so that the defaults are tried too."""
        return {name: value for name, value in attributes.items() if self.random() < 0.67}

    def tensor(self, low=2, high=4):
        """An input and its shape. Half of the time, the converter can tell how many axes it has."""
        shape = self.sizes(self.randint(low, high), 2, 4)
        x = self.input(*shape)
        return (x.reshape([0 for _ in shape]) if self.flag() else x), shape

    def axis(self, shape):
        return self.randrange(-len(shape), len(shape))

    def axes(self, shape):
        chosen = self.sample(range(len(shape)), self.randint(1, len(shape)))
        return tuple(axis - len(shape) if self.flag() else axis for axis in chosen)

    def image(self):
        return self.input(2, 4, *self.sizes(2, 5, 9))


def case(function):
    CASES[function.__name__] = function
    return function


@case
def convolution(sym, draw):
    axes = draw.randint(1, 3)
    options = draw.some(stride=draw.sizes(axes, 1, 3), pad=draw.sizes(axes, 0, 3), dilate=draw.sizes(axes, 1, 2))
    options |= draw.some(num_group=draw.choice([1, 2, 4]), no_bias=draw.flag(), workspace=64)
    x = draw.input(2, 4, *draw.sizes(axes, 5, 8))
    return sym.Convolution(x, kernel=draw.sizes(axes, 1, 3), num_filter=8, **options)


@case
def deconvolution(sym, draw):
    axes = draw.randint(1, 2)
    stride, kernel, size = draw.sizes(axes, 2, 3), draw.sizes(axes, 2, 4), draw.sizes(axes, 5, 8)
    options = draw.some(pad=draw.sizes(axes, 0, 2), adj=tuple(map(draw.randrange, stride)), no_bias=draw.flag())
    options |= draw.some(num_group=2)
    if draw.flag():
        draw.dtype = "float64"  # MXNet's float32 kernel refuses target_shape, and its float64 one dilates wrongly
        options["target_shape"] = tuple(s * (n - 1) + draw.randint(0, 2) for s, n in zip(stride, size, strict=True))
    else:
        options["dilate"] = draw.sizes(axes, 1, 2)
    return sym.Deconvolution(draw.input(2, 4, *size), kernel=kernel, stride=stride, num_filter=6, **options)


@case
def fully_connected(sym, draw):
    return sym.FullyConnected(draw.tensor()[0], num_hidden=3, **draw.some(no_bias=draw.flag(), flatten=draw.flag()))


@case
def computed_weights(sym, draw):
    def weight(name, *shape):
        return sym.L2Normalization(sym.var(f"{name}_weight", shape=shape))

    x = sym.Convolution(draw.image(), weight("a", 2, 4, 3, 3), kernel=(3, 3), num_filter=2, no_bias=draw.flag())
    x = sym.Deconvolution(x, weight("b", 2, 3, 2, 2), kernel=(2, 2), stride=(2, 2), num_filter=3)
    x = sym.FullyConnected(x.mean(axis=(2, 3)), weight("c", 5, 3), num_hidden=5)
    return x + sym.Embedding(draw.input(2, between=(0, 6)), weight("d", 7, 5), input_dim=7, output_dim=5)


@case
def embedding(sym, draw):
    indices = draw.input(*draw.sizes(draw.randint(1, 3), 2, 4), between=(-2, 9))
    return sym.Embedding(indices.astype("int32").swapaxes(0, 0) if draw.flag() else indices, input_dim=7, output_dim=3)


@case
def dropout(sym, draw):
    return sym.Dropout(draw.tensor()[0], **draw.some(p=0.3, axes=(0,), mode="training"))


@case
def batch_norm(sym, draw):
    x, shape = draw.tensor(2, 5)
    options = draw.some(eps=draw.choice([1e-5, 0.1]), fix_gamma=draw.flag(), use_global_stats=draw.flag(), momentum=0.5)
    if draw.random() < 0.2:
        return sym.contrib.SyncBatchNorm(draw.image(), key="shared", **options)
    return sym.BatchNorm(x, **options, **draw.some(axis=draw.choice([1, draw.axis(shape)])))


@case
def other_normalizations(sym, draw):
    x, shape = draw.tensor(3, 5)
    mode = draw.choice(["instance", "channel", "spatial"])
    lrn = draw.some(alpha=0.5, beta=draw.choice([0.75, 0.4]), knorm=1.5)
    return sym.Group(
        [
            sym.InstanceNorm(x, **draw.some(eps=0.1)),
            sym.LayerNorm(x, **draw.some(axis=draw.axis(shape), eps=0.1)),
            sym.GroupNorm(draw.image(), **draw.some(num_groups=2, eps=0.1)),
            sym.L2Normalization(x, **draw.some(mode=mode, eps=0.5)),
            sym.LRN(draw.image() * 10, nsize=draw.choice([1, 3, 5]), **lrn),
        ]
    )


@case
def pooling(sym, draw):
    axes, pools = draw.choice([1, 2, 2, 3]), []
    x = draw.input(2, 3, *draw.sizes(axes, 5, 9))
    for kind in ("max", "avg", "avg", "sum"):
        kernel, convention = draw.sizes(axes, 2, 4), draw.choice(["valid", "full", "full"])
        options = draw.some(stride=draw.sizes(axes, 1, 3), pad=tuple(map(draw.randrange, kernel)))
        options |= draw.some(pooling_convention=convention, count_include_pad=draw.flag())
        pools.append(sym.Pooling(x, kernel=kernel, pool_type=kind, **options))
    return sym.Group(pools)


@case
def global_pooling(sym, draw):
    x, shape = draw.tensor(3, 5)
    options = draw.some(kernel=draw.sizes(len(shape) - 2, 1, 7), pooling_convention="full")
    whole = sym.Pooling(x, global_pool=True, pool_type=draw.choice(["max", "avg", "sum"]), **options)
    size = draw.some(output_size=draw.choice([1, 3, (2, 5), 11]))
    return sym.Group([whole, sym.contrib.AdaptiveAvgPooling2D(draw.image(), **size)])


@case
def activations(sym, draw):
    x = draw.input(4, 5, *draw.sizes(draw.randint(0, 2), 2, 4)) * draw.choice([1, 30])
    plain = [sym.Activation(x, act_type=kind) for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign")]
    kinds = ("leaky", "prelu", "elu", "selu", "gelu")
    leaky = [sym.LeakyReLU(x, act_type=kind, **draw.some(slope=0.6)) for kind in kinds]
    shared_slope = sym.LeakyReLU(x, sym.var("slope", shape=(1,)), act_type="prelu")
    return sym.Group([*plain, *leaky, shared_slope, sym.hard_sigmoid(x, **draw.some(alpha=0.3, beta=0.1))])


@case
def softmax(sym, draw):
    x, shape = draw.tensor()
    options = draw.some(axis=draw.axis(shape), temperature=2.5)
    masked = sym.softmax(draw.input(2, 5, 3), draw.input(2, 3, between=(0, 5)).astype("int32"), axis=1, use_length=True)
    old = (
        sym.SoftmaxActivation(draw.tensor(3)[0], mode="channel")
        if draw.flag()
        else sym.SoftmaxActivation(draw.tensor(2, 2)[0])
    )
    return sym.Group([sym.softmax(x, **options), sym.log_softmax(x, **options), sym.softmin(x, **options), masked, old])


@case
def loss_heads(sym, draw):
    x, rows = draw.tensor()[0], draw.input(3, 4)
    options = draw.choice([{}, {"multi_output": True}, {"preserve_shape": True}])
    scores = x if options else draw.choice([rows, draw.input(2, 3, 4).reshape((0, 0, 0))])
    heads = [sym.SoftmaxOutput(scores, **options, **draw.some(use_ignore=True, normalization="valid", grad_scale=2))]
    heads += [sym.LinearRegressionOutput(x), sym.LogisticRegressionOutput(x), sym.MAERegressionOutput(x, grad_scale=3)]
    return sym.Group([*heads, sym.SVMOutput(rows), sym.MakeLoss(x, grad_scale=2), sym.make_loss(x), sym.BlockGrad(x)])


@case
def unary(sym, draw):
    x, halves = draw.tensor()[0], draw.input(9, between=(-7, 7)) / 2
    anywhere = "abs square exp expm1 erf negative sin cos arctan sinh cosh tanh sigmoid relu softsign zeros_like"
    results = [getattr(sym, name)(x) for name in [*anywhere.split(), "ones_like", "identity"]]
    positive = "sqrt rsqrt log log2 log10 log1p reciprocal tan arcsin arccos"
    results += [getattr(sym, name)(sym.sigmoid(x)) for name in positive.split()]
    results += [
        getattr(sym, name)(halves) for name in ("sign", "ceil", "floor", "trunc", "fix", "round", "logical_not")
    ]
    casts = [(x * 3).astype(dtype).astype("float32") for dtype in ("float32", "float16", "int32", "int64")]
    return sym.Group([*results, *casts, sym.contrib.div_sqrt_dim(x), sym.clip(x, -0.5, draw.random())])


@case
def binary(sym, draw):
    a, b = draw.input(2, 3, 4, between=(1, 3)), draw.input(2, 3, 4, between=(1, 3))
    c = draw.input(*draw.choice([(4,), (3, 1), (2, 1, 4), (5, 1, 1, 1)]), between=(1, 3))
    names = "add sub mul div power maximum minimum equal not_equal greater greater_equal lesser lesser_equal"
    results = [getattr(sym, f"broadcast_{name}")(a, c) for name in names.split()]
    results += [sym.broadcast_logical_and(a - 1, c - 1), sym.broadcast_logical_or(a - 1, c - 1), sym.add_n(a, b, a)]
    for y in (b, draw.choice([2, -2, 0.3])):
        results += [a + y, a - y, y - a, a * y, a / y, y / a, a**y, sym.maximum(a, y), sym.minimum(a, y)]
        results += [a == y, a != y, a > y, a >= y, a < y, a <= y]
    rows = draw.input(2, between=(0, 1))
    return sym.Group([*results, sym.pow(-2, a), sym.where(a - 1, a, -b), sym.where(rows, a, -b)])


@case
def reductions(sym, draw):
    x, shape = draw.tensor(1)
    options = draw.some(axis=draw.axes(shape), keepdims=draw.flag())
    results = [
        getattr(sym, name)(x + 1, **options, **draw.some(exclude=draw.flag())) for name in ("sum", "mean", "max", "min")
    ]
    results.append(sym.norm(x, axis=draw.axis(shape), **draw.some(ord=draw.randint(1, 2), keepdims=draw.flag())))
    results += [function(x, axis=draw.axis(shape), keepdims=draw.flag()) for function in (sym.argmax, sym.argmin)]
    return sym.Group([*results, sym.norm(x)])


@case
def products(sym, draw):
    def cube(axes):
        return draw.input(*(3 for _ in range(axes)))

    options, axes = draw.some(transpose_a=draw.flag(), transpose_b=draw.flag()), draw.randint(3, 4)
    dot = sym.dot(cube(draw.randint(2, 3)), cube(draw.randint(2, 3)), **options)
    return sym.Group([dot, sym.dot(cube(1), cube(1)), sym.batch_dot(cube(axes), cube(axes), **options)])


@case
def constants(sym, draw):
    x, shape = draw.tensor()
    counting = sym.arange(draw.randint(1, 3), **draw.some(stop=7, step=0.5, repeat=2))
    like = sym.contrib.arange_like(x, **draw.some(axis=draw.axis(shape), start=2, step=0.3))
    return sym.Group([x + sym.ones(shape), x + sym.zeros((0, *shape[1:])), sym.full((2, 3), 1.5), counting, like])


@case
def upsampling(sym, draw):
    scale, x = draw.randint(1, 4), draw.input(2, 3, 4, 6)
    joining = draw.some(multi_input_mode=draw.choice(["concat", "sum"]))
    nearest = sym.UpSampling(
        x, *draw.choice([[], [draw.input(2, 3, 2, 3)]]), scale=scale, sample_type="nearest", **joining
    )
    learned = sym.UpSampling(x, sym.var("up_weight"), scale=scale, sample_type="bilinear", num_filter=3, num_args=2)
    return sym.Group([nearest, learned, sym.depth_to_space(draw.input(2, 8, 2, 3), 2), sym.space_to_depth(x, 2)])


@case
def bilinear_resize(sym, draw):
    x, resize, corners = draw.image(), sym.contrib.BilinearResize2D, draw.some(align_corners=draw.flag())
    scales = {"scale_height": draw.choice([0.5, 2, 1.25]), "scale_width": draw.choice([0.75, 3])}
    results = [
        resize(x, height=draw.randint(1, 14), width=draw.randint(1, 14), **corners),
        resize(x, **scales, **corners),
    ]
    results += [resize(x, draw.image(), mode="like", **corners), resize(x, mode="odd_scale", **scales, **corners)]
    modes = ("to_even_down", "to_even_up", "to_odd_down", "to_odd_up")
    return sym.Group([*results, *(resize(x, mode=mode, **corners) for mode in modes)])


@case
def pad_and_crop(sym, draw):
    axes, mode = draw.randint(2, 3), draw.choice(["constant", "edge", "reflect"])
    widths = (0, 0, 0, 0, *draw.sizes(2 * axes, 0, 3))
    padded = sym.Pad(
        draw.input(2, 2, *draw.sizes(axes, 4, 6)), mode=mode, pad_width=widths, **draw.some(constant_value=-2)
    )
    x, options = draw.image(), draw.some(offset=draw.sizes(2, 0, 2), center_crop=draw.flag())
    like = sym.Crop(x, draw.input(2, 1, 2, 3), **options)
    return sym.Group([padded, like, sym.Crop(x, h_w=draw.sizes(2, 1, 3), **options)])


@case
def reshape(sym, draw):
    x = draw.input(2, 4, 6, 3)
    codes = [(0, -1), (-1, 0), (-2,), (0, -3, 0), (-3, -2), (0, -4, 2, -1, -2), (0, 0, -4, -1, 3, 0), (8, -1, 0)]
    codes += [(-1, 1, 0), (0, -2, 1), (-4, 1, 2, -3, 0), (-3, -3), (3, 0, -1)]
    backwards = [(-1, 0), (-2, -3), (-1, 0, 0), (0, -3, 0), (-1, 2, 0), (-2, 3, -1, -4, 0)]
    results = [x.reshape(draw.choice(codes)) for _ in range(4)] + [x.reshape(draw.choice(backwards), reverse=True)]
    results.append(sym.Reshape(x, target_shape=(4, 0, 3), keep_highest=draw.flag()))
    results += [sym.reshape_like(x, draw.input(12, 12)), sym.flatten(draw.tensor(1)[0])]
    part = draw.choice([{"lhs_begin": 1, "lhs_end": -1}, {"lhs_end": 3, "lhs_begin": -3}])
    results.append(sym.reshape_like(x, draw.input(5, 8, 3), rhs_begin=1, **part))
    return sym.Group(results)


@case
def rearranging(sym, draw):
    x, shape = draw.tensor()
    order, thin = draw.sample(range(len(shape)), len(shape)), draw.input(3, 1, 2, 1)
    results = [sym.transpose(x, **draw.some(axes=order)), sym.swapaxes(x, *order[:2]), x.expand_dims(draw.axis(shape))]
    results += [
        sym.concat(x, -x, **draw.some(dim=draw.axis(shape))),
        sym.stack(x, -x, **draw.some(axis=draw.axis(shape))),
    ]
    results += [
        sym.tile(draw.tensor(2, 2)[0], draw.sizes(draw.randint(1, 3), 1, 2)),
        sym.repeat(x, 2, **draw.some(axis=draw.axis(shape))),
    ]
    results += [sym.flip(x, axis=sorted(order[:2])), sym.squeeze(thin, **draw.some(axis=draw.choice([1, -1, (1, 3)])))]
    results += [thin.broadcast_to((0, 4, 2, 0)), thin.broadcast_axes(axis=(1, 3), size=(2, 5))]
    like = draw.input(3, 4, 2, 5)
    return sym.Group([*results, thin.broadcast_like(like), thin.broadcast_like(like, lhs_axes=(1,), rhs_axes=(-1,))])


@case
def slicing(sym, draw):
    x = draw.input(6, 6, 6)
    ranges = [(None, None, None), (1, 4, 1), (-4, -1, 2), (2, None, 3), (None, None, -1), (4, 1, -2), (-2, None, -1)]
    begin, end, step = zip(*draw.choices([*ranges, (0, 99, 1)], k=draw.randint(1, 3)), strict=True)
    first, last, _ = draw.choice(ranges[1:4])
    results = [sym.slice(x, begin, end, step), sym.slice(x, (1, -3), (-1, None))]
    results.append(sym.slice_axis(x, axis=draw.randint(-3, 2), begin=first, end=last))
    results.append(sym.slice_like(x, draw.input(2, 3, 4), **draw.some(axes=draw.choice([(0,), (1, 2), (-1,)]))))
    results.append(sym.split(x, draw.choice([1, 2, 3]), **draw.some(axis=draw.randint(-3, 2))))
    return sym.Group([*results, sym.split(x, 6, axis=draw.randint(-3, 2), squeeze_axis=True)[4]])


@case
def looking_up(sym, draw):
    x, indices = draw.input(3, 3, 3), draw.input(3, 3, between=(-2, 4))
    options = draw.some(axis=draw.randint(-3, 2), mode=draw.choice(["clip", "wrap"]))
    hot = sym.one_hot(indices, depth=4, **draw.some(on_value=2, off_value=-1))
    return sym.Group([sym.take(x, indices, **options), sym.pick(x, indices, keepdims=draw.flag(), **options), hot])


@case
def rnn(sym, draw):
    mode, layers, both = draw.choice(["lstm", "gru", "rnn_tanh", "rnn_relu"]), draw.randint(1, 3), draw.flag()
    rows = layers * (2 if both else 1)
    names = ["state", "state_cell"] if mode == "lstm" else ["state"]
    states = {name: draw.input(rows, 2, 4) if draw.flag() else sym.zeros((rows, 2, 4)) for name in names}
    options = {"mode": mode, "state_size": 4, "num_layers": layers, "bidirectional": both}
    return sym.RNN(draw.input(5, 2, 3), sym.var("packed"), **states, **options, **draw.some(p=0.2, state_outputs=True))


@case
def sequences(sym, draw):
    x = draw.input(4, 4, *draw.sizes(draw.randint(1, 2), 2, 3))
    lengths = {"sequence_length": draw.input(4, between=(1, 4)), "use_sequence_length": True} if draw.flag() else {}
    axis = draw.some(axis=draw.randint(0, 1))
    masked = sym.SequenceMask(x, **lengths, **axis, **draw.some(value=-3))
    return sym.Group([masked, sym.SequenceLast(x, **lengths, **axis), sym.SequenceReverse(x, **lengths)])
