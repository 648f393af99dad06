"""No false alarm on real networks: the main seeds, unmutated, and a trained ResNet-18 on photographs."""

import argparse
import tempfile
import warnings
from pathlib import Path

import torch

from benchmarks.common import NETWORKS, OUT, kept, table, timed
from mutfuzz.inputs import crashfile
from mutfuzz.mutate.recipe import seed_spec
from mutfuzz.mutate.seeds import build_seed

# Photographs that ship with scikit-image, under the ImageNet class that they show.
PHOTOGRAPHS = {"chelsea": 285, "coffee": 967, "rocket": 657, "astronaut": 652, "clock": 892}


def seeds(scratch: Path, flags: list[str]) -> None:
    for name in NETWORKS:
        (scratch / name).write_bytes(crashfile.dumps(crashfile.Crash(build_seed(seed_spec(name)))))
        results = kept(OUT / "networks" / f"{name}.json", timed, "check", scratch / name, *flags)[0]["results"]
        print(
            name,
            *(f"{r['route']}/{r['opt']}: {r['verdict']} {r['message'][:150]!r}" for r in results),
            sep="\n  ",
            flush=True,
        )


def photographs(scratch: Path) -> None:
    import skimage.data
    import timm
    from PIL import Image

    for name, label in PHOTOGRAPHS.items():
        (scratch / "images" / str(label)).mkdir(parents=True)
        Image.fromarray(getattr(skimage.data, name)()).save(scratch / "images" / str(label) / f"{name}.png")
    model, x = timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), torch.zeros(1, 3, 224, 224)
    torch.save(model, scratch / "pickle")
    torch.jit.trace(model, x).save(scratch / "torchscript")
    torch.onnx.export(model, (x,), scratch / "onnx", dynamo=False)
    rows: list[list[object]] = []
    for form, flags in (
        ("pickle", ["--route", "export", "--opt", 2]),
        ("torchscript", ["--route", "torchscript", "--opt", 2]),
        ("onnx", []),
    ):
        command = ["check", scratch / form, "--data", scratch / "images", "--batch-size", 1, *flags]
        for r in kept(OUT / "networks" / f"photographs-{form}.json", timed, *command)[0]["results"]:
            a = r["accuracy"] or dict.fromkeys(("top5", "reference_top5", "top5_disagreements"))
            rows.append(
                [
                    form,
                    r["route"],
                    r["opt"],
                    r["verdict"],
                    a["top5"],
                    a["reference_top5"],
                    a["top5_disagreements"],
                    r["message"][:150],
                ]
            )
    print(table(["file", "route", "level", "verdict", "top-5", "reference top-5", "top-5 sets that differ", ""], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="*", default=["cpu", "photographs"])
    parts = parser.parse_args().part
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        if "photographs" in parts:
            photographs(Path(scratch))
        if "cpu" in parts:
            seeds(Path(scratch), ["--opt", "0", "--opt", "2"])


if __name__ == "__main__":
    main()
