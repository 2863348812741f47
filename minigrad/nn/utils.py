"""Gradient clipping, under the name that PyTorch gives it."""

from minigrad.optim import clip_grad_norm as clip_grad_norm_

__all__ = ["clip_grad_norm_"]
