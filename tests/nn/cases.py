"""One table of layers and inputs, written so that both minigrad and PyTorch can build them."""

from dataclasses import dataclass, field

import numpy as np

rng = np.random.default_rng(0)


@dataclass
class Case:
    source: str  # a constructor call, in the names of `nn`
    inputs: tuple
    options: dict = field(default_factory=dict)

    def build(self, nn, convert=np.asarray):
        return eval(self.source, vars(nn) | {"array": lambda a: convert(np.array(a))}).double()

    def __str__(self):
        return "-".join([self.source, *self.options]).replace(" ", "")


def case(source, *inputs, **options):
    return Case(source, inputs, options)


def x(*shape):
    return rng.standard_normal(shape)


def chances(*shape):
    return rng.dirichlet(np.ones(shape[-1]), shape[:-1])


def flat(output):
    """The tensors in a layer's output."""
    if isinstance(output, tuple):
        return [tensor for part in output for tensor in flat(part)]
    return [] if output is None else [output]


def each(function, value):
    """`function` of each array in an argument."""
    if isinstance(value, tuple):
        return tuple(each(function, part) for part in value)
    return function(value) if isinstance(value, np.ndarray) else value


INDEX = np.array([[1, 0, 1], [4, 2, 2]])
RUNS = np.array([1, 2, 4, 2, 0, 3]), np.array([0, 2, 2, 5])
LABELS = np.array([2, 0, 1, 2])
LATER = np.triu(np.ones((3, 3), bool), 1)
PADDING = np.array([[False, False, True, True], [False, False, False, True]])
CROSS = x(3, 2, 4), x(4, 2, 4), x(4, 2, 4)

CASES = [
    case("Linear(3, 2)", x(2, 4, 3)),
    case("Linear(3, 2, bias=False)", x(3)),
    case("Embedding(5, 2)", INDEX),
    case("Embedding(5, 2, padding_idx=-3)", INDEX),
    *[case(f"EmbeddingBag(5, 2, mode={mode!r})", *RUNS) for mode in ("sum", "mean", "max")],
    case("EmbeddingBag(5, 2, padding_idx=2)", INDEX),
    case("EmbeddingBag(5, 2, mode='max', padding_idx=3)", *RUNS),
    case("EmbeddingBag(5, 2, mode='sum', padding_idx=2)", *RUNS, x(6)),
    case("EmbeddingBag(5, 2, include_last_offset=True)", RUNS[0], np.array([0, 4, 6])),
    case("Conv1d(2, 3, 3)", x(2, 2, 6)),
    case("Conv1d(4, 2, 2, 2, 1, 2, 2, False)", x(4, 7)),
    case("Conv2d(2, 3, 3, padding='same')", x(2, 2, 4, 3)),
    case("Conv2d(2, 4, (2, 3), (2, 1), (1, 2), (1, 2), groups=2)", x(2, 2, 4, 4)),
    case("ConvTranspose1d(2, 4, 3, 2, 1, 1, 2)", x(2, 2, 3)),
    case("ConvTranspose2d(2, 3, (2, 3), (2, 1), (1, 0), (1, 0), dilation=2)", x(2, 2, 3, 2)),
    case("ConvTranspose2d(2, 1, 4, 2, 1, bias=False)", x(2, 2, 2)),
    case("MaxPool1d(3, 2, 1, ceil_mode=True)", x(2, 2, 6)),
    case("AvgPool1d(3, 2, 1, True, False)", x(2, 6)),
    case("AdaptiveAvgPool2d((2, None))", x(1, 2, 5, 2)),
    case("AdaptiveAvgPool2d(1)", x(2, 3, 2)),
    case("Upsample(scale_factor=1.5)", x(1, 2, 3, 2)),
    case("Upsample(5, mode='nearest-exact')", x(1, 2, 3)),
    case("Upsample(scale_factor=1.7, mode='bilinear')", x(1, 1, 3, 2)),
    case("Upsample((5, 2), mode='bicubic', align_corners=True)", x(1, 1, 3, 3)),
    case("Upsample(2, mode='area')", x(1, 1, 5)),
    case("GroupNorm(2, 4)", x(2, 4, 3)),
    case("InstanceNorm2d(2)", x(2, 2, 2, 2)),
    case("InstanceNorm2d(2, affine=True, track_running_stats=True)", x(2, 2, 2, 2)),
    case("Dropout2d(1.0)", x(2, 2, 1, 2)),
    case("Unflatten(1, (2, -1))", x(2, 4)),
    case("GRUCell(2, 3)", x(2, 2)),
    case("LSTMCell(2, 2, False)", x(2), (x(2), x(2))),
    case("TransformerEncoderLayer(4, 2, 3, 0.0)", x(3, 2, 4), src_mask=LATER),
    case(
        "TransformerEncoder(TransformerEncoderLayer(4, 2, 2, 0.0, 'gelu', 0.1, True, True), 2, "
        "LayerNorm(4), False)",
        x(2, 4, 4),
        src_key_padding_mask=PADDING,
    ),
    case("BCELoss(array([1.0, 2]))", chances(3, 2), chances(3, 2)),
    case("KLDivLoss(reduction='batchmean', log_target=True)", x(2, 3), x(2, 3)),
    case("SmoothL1Loss(beta=0.5)", x(2, 3), x(2, 3)),
    case("TripletMarginLoss(2.0, 3, swap=True)", x(3, 2), x(3, 2), x(3, 2)),
    case("MaxPool2d(2)", x(2, 2, 5, 4)),
    case("MaxPool2d(3, 2, 1, ceil_mode=True)", x(1, 6, 5)),
    case("MaxPool2d(2, 1, dilation=2)", x(1, 1, 4, 4)),
    case("AvgPool2d(2, divisor_override=3)", x(2, 1, 4, 5)),
    case("AvgPool2d(3, 2, 1, True, False)", x(1, 2, 6, 5)),
    case("BatchNorm1d(3)", x(4, 3)),
    case("BatchNorm1d(3, 0.1, None, affine=False)", x(2, 3, 2)),
    case("BatchNorm1d(3, track_running_stats=False)", x(4, 3)),
    case("BatchNorm2d(2, momentum=0.3)", x(2, 2, 3, 2)),
    case("LayerNorm(3)", x(2, 3)),
    case("LayerNorm((2, 3), 0.1, bias=False)", x(2, 2, 3)),
    case("LayerNorm(3, elementwise_affine=False)", x(2, 3)),
    case("RMSNorm(3)", x(2, 3)),
    case("RMSNorm([2, 3], 0.1, False)", x(2, 2, 3)),
    case("Dropout(0.0)", x(3)),
    case("Dropout(1.0)", x(3)),
    case("RNN(2, 3)", x(3, 2, 2)),
    case("RNN(2, 2, 2, 'relu', False, True, bidirectional=True)", x(2, 3, 2), x(4, 2, 2)),
    case("GRU(2, 2, batch_first=True)", x(3, 2), x(1, 2)),
    case("GRU(2, 2, 2, bidirectional=True)", x(3, 2, 2)),
    case("LSTM(2, 2, bias=False)", x(3, 2)),
    case("LSTM(2, 2, 2, dropout=1.0)", x(2, 2, 2)),
    case("LSTM(1, 2, 2, True, True, 0, True)", x(2, 3, 1), (x(4, 2, 2), x(4, 2, 2))),
    case("MultiheadAttention(4, 2)", *CROSS),
    case("MultiheadAttention(4, 2)", *CROSS, key_padding_mask=PADDING, need_weights=False),
    case("MultiheadAttention(4, 2)", *CROSS, attn_mask=x(4, 3, 4), average_attn_weights=False),
    case("MultiheadAttention(4, 1)", *CROSS, key_padding_mask=x(2, 4), attn_mask=x(3, 4)),
    case("MultiheadAttention(4, 2)", *CROSS, key_padding_mask=PADDING, attn_mask=np.eye(3, 4) > 0),
    case("MultiheadAttention(4, 2, bias=False, kdim=2, vdim=3)", x(3, 4), x(2, 2), x(2, 3)),
    case(
        "MultiheadAttention(4, 2, batch_first=True)",
        *[x(2, 3, 4) for _ in "qkv"],
        attn_mask=LATER,
        is_causal=True,
    ),
    case("Flatten()", x(2, 3, 2)),
    case("Flatten(0, -2)", x(2, 3, 2)),
    *[
        case(source, x(2, 3))
        for source in [
            *["Identity()", "ReLU()", "LeakyReLU(0.2)", "ELU(0.5)", "GELU()", "GELU('tanh')"],
            *["SiLU()", "Sigmoid()", "LogSigmoid()", "Tanh()", "Softplus()", "Softplus(2, 1)"],
            *["Softmax(0)", "LogSoftmax(1)"],
        ]
    ],
    case("Sequential(Conv2d(1, 2, 2), BatchNorm2d(2), Flatten(), Linear(8, 2))", x(3, 1, 3, 3)),
    case("Sequential(*[Linear(2, 2), Tanh()] * 2)", x(3, 2)),
    case("MSELoss()", x(2, 3), x(2, 3)),
    case("L1Loss(reduction='sum')", x(2, 3), x(2, 3)),
    case("HuberLoss('none', 0.5)", x(2, 3), x(2, 3)),
    case("NLLLoss(array([1.0, 2, 3]), ignore_index=0)", x(4, 3), LABELS),
    case("CrossEntropyLoss()", x(4, 3), chances(4, 3)),
    case(
        "CrossEntropyLoss(array([1.0, 2, 3]), ignore_index=1, label_smoothing=0.1)", x(4, 3), LABELS
    ),
    case("BCEWithLogitsLoss(array([1.0, 2]), pos_weight=array([3.0, 1]))", x(3, 2), chances(3, 2)),
]
