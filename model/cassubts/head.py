"""The prediction layer."""

import torch
from torch import Tensor, nn

from cassubts.pipeline.ragged import Array


class Head(nn.Module):
    """An MLP of 64, 32 and 1 (eq. 27), which corrects a straight line through the cascade's summary.

        y = MLP([h ‖ c]) + c · slope,  where c is the standardised summary and `slope` its ridge fit

    Shapes: fused [cascades, inputs], summary [cascades, counts] -> [cascades, outputs].
    """

    shift: Tensor
    scale: Tensor
    slope: Tensor

    def __init__(self, inputs: int, line: dict[str, Array], dropout: float) -> None:
        super().__init__()
        for name, array in line.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32), persistent=False)
        counts, outputs = self.slope.shape
        self.mlp = nn.Sequential(
            nn.Linear(inputs + counts, 64),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(64, 32),
            nn.ReLU(),
            nn.Linear(32, outputs),
        )

    def forward(self, fused: Tensor, summary: Tensor) -> Tensor:
        standard = (summary - self.shift) * self.scale
        return self.mlp(torch.cat([fused, standard], 1)) + standard @ self.slope
