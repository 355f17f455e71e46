"""SampleCNN (Lee et al., 2017) as CLMR uses it: the plain network, and fast forms to run and to train it."""

import copy
import itertools
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from genre_engine import ranks
from genre_engine.keys import keyed_generator
from genre_engine.onednn import FrozenConvolution

WIDTHS = (128, 128, 128, 256, 256, 256, 256, 256, 256, 512, 512)

# Winograd's F(6, 3) gives six outputs of a three-tap convolution, which are two windows of the max-pool, with
# eight products where the direct way takes eighteen. It evaluates at these points and at infinity.
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
# A tile of this many values from each clip and point goes through a layer at once, and stays in a core's cache.
_TILE = 160 * 128


class SampleCNN(nn.Module):
    """[clips, 59049] → [clips, 512], with the parameter names of CLMR's checkpoints."""

    def __init__(self) -> None:
        super().__init__()
        blocks = []
        for index, (before, width) in enumerate(itertools.pairwise((1, *WIDTHS))):
            convolution = nn.Conv1d(before, width, 3, stride=1 if index else 3, padding=1 if index else 0)
            pool = [nn.MaxPool1d(3)] if 0 < index < len(WIDTHS) - 1 else []
            blocks.append(nn.Sequential(convolution, nn.BatchNorm1d(width), nn.ReLU(), *pool))
        self.sequential = nn.Sequential(*blocks)
        self.eval()

    def forward(self, audio: Tensor) -> Tensor:
        features: Tensor = self.sequential(audio.unsqueeze(1))
        return features.flatten(1)

    def randomize(self) -> None:
        """Kaiming-normal with zero biases. PyTorch's default biases would swamp a frozen network's signal."""
        for name, tensor in self.state_dict().items():
            if name.endswith(".0.weight"):
                normal = keyed_generator("samplecnn", name).standard_normal(tuple(tensor.shape))
                tensor.copy_(torch.from_numpy(normal * math.sqrt(2 / tensor[0].numel())))
            elif name.endswith(".0.bias"):
                tensor.zero_()


def _vandermonde(terms: int) -> Tensor:
    """[8 points, terms]: takes a polynomial's coefficients to its values."""
    finite = torch.vander(torch.tensor(_POINTS, dtype=torch.float64), terms, increasing=True)
    return torch.cat([finite, torch.eye(terms, dtype=torch.float64)[-1:]])


class FrozenSampleCNN:
    """The same function with batch norm folded in, channels last, and pooling before ReLU.

    fp32 goes through Winograd's transform. 16 bits are too few for that, and convolve directly. Pooling and ReLU
    compare the floats' bits as integers, which order the positive ones alike and spare a CPU converting bf16.
    """

    def __init__(self, plain: SampleCNN, dtype: torch.dtype, device: torch.device) -> None:
        def placed(values: Tensor) -> Tensor:
            return values.detach().to(device, dtype).contiguous()

        blocks: list[list[Any]] = [list(block.children()) for block in plain.sequential]
        first, *middle, last = (fuse_conv_bn_eval(block[0], block[1]) for block in blocks)
        self.winograd = dtype == torch.float32
        self.tile = _TILE if device.type == "cpu" else 1 << 30
        self.bits = torch.int32 if self.winograd else torch.int16
        self.to_points, self.from_points = placed(_vandermonde(8).inverse().T), placed(_vandermonde(6).T)
        self.first = placed(torch.cat([first.weight[:, 0].T, first.bias[None]]))
        # One position is left for the last layer, so only its middle tap meets anything but padding.
        self.last = placed(last.weight[:, :, 1]), placed(last.bias)
        self.layers = []
        for layer in middle:
            kernel, bias = layer.weight, layer.bias
            if self.winograd:
                kernel = torch.einsum("pk,oik->poi", _vandermonde(3), kernel.double()).flatten(0, 1).unsqueeze(2)
                # What is added at the point 1 is added to all six outputs.
                bias = torch.outer(torch.eye(8)[_POINTS.index(1)], bias).flatten()
            # One product for each point, as a grouped convolution: on AMD's cores oneDNN's are twice as fast as MKL's.
            # A dilation changes nothing at one tap, but without it torch's own choice would not be oneDNN.
            flat = nn.Conv2d(8, 8, 1, dilation=2, groups=8) if self.winograd else nn.Conv2d(1, 1, 1)
            kernel = placed(kernel.unsqueeze(2)).contiguous(memory_format=torch.channels_last)
            flat.weight, flat.bias = nn.Parameter(kernel, False), nn.Parameter(placed(bias), False)
            self.layers.append(FrozenConvolution(flat))

    def __call__(self, audio: Tensor) -> Tensor:
        # x is [clips, 1 + positions + 4, channels]: its zero rows pad the convolution and fill the last six.
        # The first layer is a product with three samples and a 1 for the bias. That keeps zero rows zero, so
        # it is computed tile by tile, as the second layer needs it.
        x = functional.pad(audio.to(self.first.dtype).reshape(len(audio), -1, 3), (0, 1), value=1)
        x = functional.pad(x, (0, 0, 1, 4))
        for index, (layer, width) in enumerate(zip(self.layers, WIDTHS[1:-1], strict=True)):
            positions, tile = x.shape[1] - 5, self.tile // width * 6
            pooled = x.new_empty(len(x), positions // 3 + 5, width, dtype=self.bits)
            for at in range(0, positions, tile):
                part = x[:, at : at + tile + 2]
                if index == 0:
                    part = part @ self.first
                    part.view(self.bits).relu_()
                windows = self._convolve(part, layer).reshape(len(x), -1, 3, width).view(self.bits)
                torch.amax(windows, 2, out=pooled[:, 1 + at // 3 :][:, : windows.shape[1]])
            x = pooled.relu_().view(x.dtype)
            x[:, 0] = x[:, -4:] = 0
        # As an integer a NaN may be negative and vanish, so audio that is not finite is carried to the features.
        return functional.linear(x[:, 1], *self.last).relu_().float() + 0 * audio.sum(1, keepdim=True)

    def _convolve(self, x: Tensor, layer: nn.Module) -> Tensor:
        """[clips, 6n + 2, channels] → the outputs of [clips, 6n] positions, in that order."""
        if not self.winograd:
            return _convolved(x, layer)
        points = (self.to_points @ x.unfold(1, 8, 6).mT).view(1, -1, 8 * x.shape[2])
        products = _convolved(points, layer)
        return self.from_points @ products.reshape(points.shape[1], 8, -1)


def _convolved(x: Tensor, layer: nn.Module) -> Tensor:
    """Of [clips, positions, channels]. Only the two-dimensional convolution takes channels last."""
    outputs: Tensor = layer(x.unsqueeze(1).permute(0, 3, 1, 2))
    return outputs.permute(0, 2, 3, 1).squeeze(1)


def _shared_batch_norm(x: Tensor, running_mean: Any, running_var: Any, *rest: Any) -> Tensor:
    """As `functional.batch_norm` in training, over the clips of all ranks. torch's SyncBatchNorm needs a card."""
    weight, bias, _, momentum, eps = rest
    variance, mean = (moment.double() for moment in torch.var_mean(x.float(), (0, 2, 3), correction=0))
    own = torch.stack([torch.ones_like(mean), mean, variance + mean * mean]) * (x.numel() // len(mean))
    count, total, squares = ranks.summed(own)
    mean, variance = (total / count).float(), (squares / count - (total / count) ** 2).float()
    running_mean.lerp_(mean.detach(), momentum)
    running_var.lerp_((variance * count / (count - 1)).detach().float(), momentum)
    scale = weight * (variance + eps).rsqrt()
    return torch.addcmul((bias - mean * scale)[:, None, None], x, scale[:, None, None]).to(x.dtype)


class TrainableSampleCNN(nn.Module):
    """A copy whose last blocks train, channels last and with pooling before ReLU. The others keep their statistics."""

    def __init__(self, plain: SampleCNN, free_blocks: int) -> None:
        super().__init__()
        self.sequential = copy.deepcopy(plain.sequential)
        self._frozen = len(WIDTHS) - free_blocks
        self.sequential[: self._frozen].requires_grad_(False)
        for name, parameter in self.named_parameters():
            if name.endswith(".0.bias"):  # before a batch norm it has no gradient, and only moves the mean
                parameter.requires_grad_(False)

    def forward(self, audio: Tensor) -> Tensor:
        blocks: list[list[Any]] = [list(block.children()) for block in self.sequential]
        x = self._first(audio, *blocks[0][:2]).unsqueeze(1).permute(0, 3, 1, 2)
        for index, (convolution, norm, _, *pool) in enumerate(blocks[1:], 1):
            x = functional.conv2d(x, convolution.weight.unsqueeze(2), padding=(0, 1))
            mean = norm.running_mean - convolution.bias
            learns = self.training and index >= self._frozen
            normalized = _shared_batch_norm if learns and ranks.is_shared() else functional.batch_norm
            x = normalized(x, mean, norm.running_var, norm.weight, norm.bias, learns, norm.momentum, norm.eps)
            if learns:
                norm.running_mean.copy_(mean + convolution.bias)
            x = (functional.max_pool2d(x, (1, 3)) if pool else x).relu()
        return x.flatten(1).float()

    def _first(self, audio: Tensor, convolution: Any, norm: Any) -> Tensor:
        """The first block as one product. It is linear in three samples, so their moments give its batch statistics."""
        triples = functional.pad(audio.reshape(len(audio), -1, 3), (0, 1), value=1)
        with torch.autocast(audio.device.type, enabled=False):
            weight = torch.cat([convolution.weight[:, 0], convolution.bias[:, None]], 1)
            mean, variance = norm.running_mean, norm.running_var
            if self.training and not self._frozen:
                sums = ranks.summed((triples.double().mT @ triples.double()).sum(0))
                moments = sums / sums[3, 3]
                covariance = (moments - torch.outer(moments[3], moments[3])).float()
                mean, variance = weight @ moments[3].float(), (weight @ covariance * weight).sum(1)
                norm.running_mean.lerp_(mean.detach(), norm.momentum)
                norm.running_var.lerp_(variance.detach(), norm.momentum)
            scale = norm.weight * (variance + norm.eps).rsqrt()
            folded = weight * scale[:, None] + functional.pad((norm.bias - mean * scale)[:, None], (3, 0))
        return functional.linear(triples, folded).relu_()
