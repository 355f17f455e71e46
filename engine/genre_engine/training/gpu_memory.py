"""How much GPU memory a run takes, from its settings alone. It loads no torch, so the queue can ask."""

from genre_engine.spec.encoders import EfficientNet, MusicRecNet, SampleCnn, Vgg
from genre_engine.spec.run import RunSpec

# A CUDA context, and a frozen encoder with its batch, which is halved until it fits.
BASE_BYTES = 2_000_000_000
# The megabytes that autograd keeps of one clip in fp32, by the number of free blocks. An image is 128 px wide.
_ACTIVATION_MEGABYTES: dict[type, tuple[float, ...]] = {
    SampleCnn: (0, 0.01, 0.03, 0.06, 0.16, 0.46, 1.38, 4.11, 11.2, 23.5, 60.4, 60.7),
    EfficientNet: (0, 4.8, 10.9, 13.3, 14.6, 17.6, 18.6),
    Vgg: (0, 0.62, 2.7, 6.9, 13.2, 23.8),
}
_MUSICRECNET_MEGABYTES = 7.2
_MEASURED_IMAGE_SIZE = 128
# With 16-bit arithmetic they shrink to between 0.51 and 0.61, since the indices of pooling keep their size.
_HALF_PRECISION_SHARE = 0.51
# The backward pass holds the gradients of the largest maps besides them.
_PEAK_OVER_ACTIVATIONS = 1.5


def activation_bytes(spec: RunSpec, train_tracks: int, gpus: int = 1) -> int:
    """What a training step keeps for its backward pass on each GPU. No GPU with less memory can train the run."""
    encoder = spec.encoder
    if not encoder.trains:
        return 0
    if isinstance(encoder, MusicRecNet):
        megabytes = _MUSICRECNET_MEGABYTES
    else:
        megabytes = _ACTIVATION_MEGABYTES[type(encoder)][getattr(encoder, "free_blocks", 0)]
    megabytes *= (getattr(encoder, "image_size", _MEASURED_IMAGE_SIZE) / _MEASURED_IMAGE_SIZE) ** 2
    megabytes *= 1 if spec.train.precision == "fp32" else _HALF_PRECISION_SHARE
    if spec.is_pretraining:  # a batch has two views of each track, and the GPUs share it
        clips = 2 * min(spec.train.batch_size, train_tracks) / gpus
    else:
        clips = min(spec.train.batch_size, train_tracks * (spec.train.views if spec.train.crops == "random" else 1))
    return int(1e6 * megabytes * clips)


def needed_bytes(spec: RunSpec, train_tracks: int, gpus: int = 1) -> int:
    """An estimate of the run's peak on each GPU."""
    return BASE_BYTES + int(_PEAK_OVER_ACTIVATIONS * activation_bytes(spec, train_tracks, gpus))


def what_to_lower(spec: RunSpec) -> str:
    """The advice for a run that does not fit."""
    if not spec.encoder.trains:
        return "lower train.batch_size or train.views, or choose a smaller encoder"
    keys = [key for key in ("free_blocks", "image_size") if hasattr(spec.encoder, key) and not spec.is_pretraining]
    settings = [f"train.batch_size (now {spec.train.batch_size})"]
    settings += [f"encoder.{key} (now {getattr(spec.encoder, key)})" for key in keys]
    return f"lower {' or '.join(settings)}"
