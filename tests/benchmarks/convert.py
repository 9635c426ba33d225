"""Converted models beside MXNet: how far their outputs differ, and how long a batch takes."""

import json
import sys
import tempfile
import time
from pathlib import Path

from .page import table
from .runs import probe

# One classifier of each family in GluonCV's zoo, and the side of its images.
ZOO = dict.fromkeys(["cifar_resnet20_v1", "cifar_wideresnet16_10", "cifar_resnext29_32x4d"], 32)
ZOO |= dict.fromkeys(["alexnet", "vgg11_bn", "squeezenet1.1", "googlenet", "darknet53", "densenet121", "dla34"], 224)
ZOO |= dict.fromkeys(["resnet18_v1", "resnet18_v2", "resnet18_v1b", "se_resnet18_v1", "resnest14"], 224)
ZOO |= dict.fromkeys(["resnext50_32x4d", "senet_154", "mobilenet0.25", "mobilenetv2_0.25", "mobilenetv3_small"], 224)
ZOO |= dict.fromkeys(["shufflenet_v1", "shufflenet_v2", "hrnet_w18_small_v1_c", "residualattentionnet56"], 224)
ZOO |= {"nasnet_4_1056": 224, "inceptionv3": 299, "xception": 299}
PUBLISHED = {"det1": 96, "det2": 24, "det3": 48, "mobileface_v3": 112, "lffd_plate": 128}
HEADER = ["Model", "Image side", "PyTorch's difference", "ONNX Runtime's", "MXNet", "PyTorch", "ONNX Runtime"]
ROUNDS = 3


def section(bench):
    folder = bench.data / "checkpoints"
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} does not exist.")
    rows = probe("convert", folder)
    # A model of the zoo gets a row only if it has a remark, which follows a comma.
    shown = [row for row in rows if row[0].strip("`") not in ZOO or "," in "".join(row[2:4])]
    zoo = [row for row in rows if row not in shown]
    worst = max(float(gap) for row in zoo for gap in row[2:4])
    summary = f"Among {len(zoo)} classifiers of GluonCV's zoo, the largest difference is {worst:.0e}."
    return f"{table(HEADER, shown)}\n\n{summary}"


def export_from_zoo(mx, name, side, folder):
    """With random weights and BatchNorm statistics."""
    from trainbook.recipes.gluon_module.zoo import zoo_models

    mx.random.seed(0)
    net = zoo_models()[name]()
    net.initialize(mx.init.Xavier(rnd_type="gaussian", factor_type="in", magnitude=2))
    net.hybridize()
    net(mx.nd.zeros((1, 3, side, side)))
    for label, parameter in net.collect_params().items():
        if label.endswith(("running_var", "gamma")):
            low = 0.8 if label.endswith("var") else 0.4
            parameter.set_data(mx.nd.random.uniform(low, low + 0.7, parameter.shape))
        elif label.endswith(("running_mean", "beta", "bias")):
            parameter.set_data(mx.nd.random.normal(0, 0.1, parameter.shape))
    net.export(str(folder / "model"))
    mx.nd.waitall()
    return folder / "model-symbol.json", folder / "model-0000.params"


def measure(name, side, files):
    import onnxruntime

    from trainbook.common.convert import module, onnx_graph, original, source, translate, trial

    network = translate.translate(*files)
    program, shapes = source.write_program(network), {"data": (1, 3, side, side)}
    converted, inputs = module.build_module(program), trial.random_inputs(network, shapes)
    graph, _, taken = onnx_graph.onnx_graph(converted, network, trial.DryRun(program), shapes)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = trial.torch.get_num_threads()
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    in_mxnet = original.bind(original.read_original(files[0], network), network.arrays, shapes)
    jobs = [lambda: in_mxnet(inputs), lambda: trial.torch_outputs(converted, inputs), lambda: session.run(None, inputs)]
    expected, *found = (job() for job in jobs)
    gaps = [trial.difference(outputs, expected) for outputs in found]
    best = [float("inf") for _ in jobs]
    # On one thread, processor time leaves out the waits on a busy machine.
    clock = time.process_time if options.intra_op_num_threads == 1 else time.perf_counter
    for _ in range(ROUNDS):
        for place, job in enumerate(jobs):
            start = clock()
            job()
            best[place] = min(best[place], clock() - start)
    shown = [f"{gap:.0e}" if gap <= trial.TOLERANCE else f"**{gap:.0e}, too much**" for gap in gaps]
    title = f"`{name}`" if taken["data"][0] == "?" else f"`{name}`, whose ONNX graph has a fixed batch size"
    return [title, side, *shown, *(f"{1000 * seconds:.1f} ms" for seconds in best)]


def main(folder, *names):
    """Prints the table's rows as JSON: for the named models, or else for all."""
    from trainbook.common.training.mxnet_backend import mx

    rows = []
    for name in names or PUBLISHED | ZOO:
        with tempfile.TemporaryDirectory() as scratch:
            if name in ZOO:
                files = export_from_zoo(mx, name, ZOO[name], Path(scratch))
            else:
                files = Path(folder, f"{name}-symbol.json"), next(Path(folder).glob(f"{name}-*.params"))
            rows.append(measure(name, (PUBLISHED | ZOO)[name], files))
        print(json.dumps(rows[-1]), file=sys.stderr, flush=True)
    print(json.dumps(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
