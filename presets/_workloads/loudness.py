"""A detector of loudness peaks in audio."""

import math

import torch
from torch import Tensor
from torch.nn import functional

SAMPLE_RATE = 16_000
WINDOW_SECONDS, HOP_SECONDS = 5, 1
THRESHOLD = 1.5  # standard deviations above the mean loudness
SMOOTHING_WINDOWS = 3
BURST_EVERY, BURST_SECONDS, BURST_GAIN = 40, 3, 8.0


def recording(seconds: float, device: str) -> Tensor:
    """Quiet noise, with a loud burst at each of `burst_times`."""
    random = torch.Generator(device).manual_seed(0)
    audio = torch.randn(int(seconds * SAMPLE_RATE), generator=random, device=device).mul_(0.02)
    for start in burst_times(seconds):
        audio[start * SAMPLE_RATE : (start + BURST_SECONDS) * SAMPLE_RATE] *= BURST_GAIN
    return audio


def burst_times(seconds: float) -> range:
    """When each burst starts, in seconds."""
    return range(BURST_EVERY // 4, int(seconds) - 2 * WINDOW_SECONDS, BURST_EVERY)


def windows(audio: Tensor) -> Tensor:
    """Overlapping windows, copied out: as a view they would cost nothing until they are read."""
    return audio.unfold(0, WINDOW_SECONDS * SAMPLE_RATE, HOP_SECONDS * SAMPLE_RATE).contiguous()


def rms(frames: Tensor) -> Tensor:
    norms: Tensor = torch.linalg.vector_norm(frames, dim=1)
    return norms / math.sqrt(frames.shape[1])


def smooth(loudness: Tensor) -> Tensor:
    kernel = loudness.new_full((1, 1, SMOOTHING_WINDOWS), 1 / SMOOTHING_WINDOWS)
    padded = functional.pad(loudness[None, None], [SMOOTHING_WINDOWS // 2] * 2, mode="replicate")
    return functional.conv1d(padded, kernel)[0, 0]


def peaks(loudness: Tensor) -> Tensor:
    """A mask of the loud local maxima. Their indices would make the host wait for the device."""
    spread, mean = torch.std_mean(loudness, correction=0)
    scores = (loudness - mean) / spread
    padded = functional.pad(scores, [1, 1], value=-torch.inf)
    return (scores > THRESHOLD) & (scores > padded[:-2]) & (scores >= padded[2:])


def detect(audio: Tensor) -> Tensor:
    return peaks(smooth(rms(windows(audio))))
