"""Optimizers, learning-rate schedules and gradient clipping, with PyTorch's arguments."""

from minigrad.optim import lr_scheduler
from minigrad.optim.adam import Adam, AdamW, SparseAdam
from minigrad.optim.adaptive import Adagrad, RMSprop
from minigrad.optim.clipping import clip_grad_norm
from minigrad.optim.lr_scheduler import (
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiStepLR,
    OneCycleLR,
    ReduceLROnPlateau,
    SequentialLR,
    StepLR,
)
from minigrad.optim.optimizer import Optimizer
from minigrad.optim.sgd import SGD

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "OneCycleLR",
    "Optimizer",
    "RMSprop",
    "ReduceLROnPlateau",
    "SequentialLR",
    "SparseAdam",
    "StepLR",
    "clip_grad_norm",
    "lr_scheduler",
]
