"""Plain eager loops for the encoders that train. bf16 is by autocast, and images are channels-last."""

import torch
from torch import nn

from benchmarks.peers.heads import network
from benchmarks.timing import warm
from genre_engine.encoders.samplecnn import SampleCNN
from genre_engine.spec.encoders import SampleCnn
from genre_engine.training.contrastive import nt_xent

IMAGE_SIZE = 128


def _layers(kind: str) -> tuple[nn.Module, nn.Module]:
    """The frozen ones and the free ones."""
    if kind == "musicrecnet":
        widths = ((3, 32), (32, 64), (64, 128))
        rounds = ((nn.Conv2d(*w, 3), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True), nn.Dropout(0.25)) for w in widths)
        return nn.Identity(), nn.Sequential(*(layer for layers in rounds for layer in layers))
    import timm

    if kind == "vgg16":
        layers = timm.create_model("vgg16", features_only=True)
        return nn.Sequential(*list(layers.values())[:24]), nn.Sequential(*list(layers.values())[24:])
    net = timm.create_model("tf_efficientnetv2_b0")
    return nn.Sequential(net.conv_stem, net.bn1, net.blocks[:3]), nn.Sequential(net.blocks[3:], net.conv_head, net.bn2)


def clip_seconds(kind: str, precision: str, batch: int, seconds: float) -> tuple[float, float]:
    """For a clip in training, and for one in validation."""
    if is_contrastive := kind == "samplecnn":
        frozen, x = nn.Identity(), torch.randn(2 * batch, SampleCnn.clip_samples)
        model = nn.Sequential(SampleCNN(), nn.Linear(512, 512, False), nn.ReLU(), nn.Linear(512, 128, False))
        optimizer = torch.optim.Adam(model.parameters(), 3e-4, fused=True)
    else:
        frozen, free = _layers(kind)
        x = torch.rand(batch, 3, IMAGE_SIZE, IMAGE_SIZE).to(memory_format=torch.channels_last)
        encoder = nn.Sequential(frozen.requires_grad_(False), free, nn.Flatten()).eval()
        model = nn.Sequential(encoder, network("dense", encoder(x[:1]).shape[1], 10))
        model.to(memory_format=torch.channels_last)
        optimizer = torch.optim.RMSprop([p for p in model.parameters() if p.requires_grad], 1e-4, 0.9, foreach=True)
    labels, cast = torch.randint(10, (batch,)), torch.autocast("cpu", torch.bfloat16, precision == "bf16")

    def step() -> None:
        optimizer.zero_grad()
        outputs = cast(model.forward)(x).float()
        (nt_xent(outputs, 0.5) if is_contrastive else nn.functional.cross_entropy(outputs, labels)).backward()
        optimizer.step()

    model.train(), frozen.eval()
    training = warm(step, seconds) / len(x)
    with torch.no_grad(), cast:
        return training, 0 if is_contrastive else warm(lambda: model.eval()(x), seconds) / len(x)
