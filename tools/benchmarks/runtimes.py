"""One network in float32 and in three 8-bit runtimes, in processor time on one thread. Needs data/grocery."""

import argparse
import copy
import time
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor
from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

from hcl_mm.encoders import int8_tower
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.precision import in_int8
from hcl_mm.io.images import read_image
from hcl_mm.io.paths import data_root

NETWORKS = (('facebook/dinov2-small', 112, 32), ('facebook/dinov2-small', 224, 8))


def timed(encoder: Encoder, views: Tensor) -> tuple[float, Tensor]:
    """The milliseconds a photo in the faster of two passes, and the network's own output."""
    seconds = []
    for _ in range(2):
        start = time.process_time()
        features = encoder(views)
        seconds.append(time.process_time() - start)
    return 1000 * min(seconds) / len(views), features[:, : encoder.widths[0]]


@torch.no_grad()
def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.set_num_threads(1)
    files = sorted(map(str, (data_root() / 'grocery/train').rglob('*.jpg')))
    print('| Network | Float32, ms | OpenVINO | ONNX Runtime | torchao |\n|---|---|---|---|---|')
    for name, size, count in NETWORKS:
        exact = Encoder.pretrained(name, size)
        views = torch.stack(
            [exact.prepare(read_image(file)[None], file) for file in files[:: len(files) // count]][:count]
        )
        float_time, features = timed(exact, views)
        results = []
        for uses_openvino in (True, False):
            with mock.patch.object(int8_tower, 'has_vnni', return_value=uses_openvino):
                results.append(timed(in_int8(exact), views))
        dynamic = copy.deepcopy(exact)
        quantize_(dynamic, Int8DynamicActivationInt8WeightConfig())
        results.append(timed(dynamic, views))
        cells = [
            f'{float_time / taken:.2f}×, {F.cosine_similarity(output, features).mean():.3f}'
            for taken, output in results
        ]
        print(f'| {exact.name} | {float_time:.0f} | {" | ".join(cells)} |', flush=True)


if __name__ == '__main__':
    main()
