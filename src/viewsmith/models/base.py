"""The interface of a backbone."""

from torch import Tensor, nn


class Backbone(nn.Module):
    """A network that maps normalized images of any size to feature vectors.

    A built-in backbone is a function from the images' channel count to a `Backbone`, listed in
    `registry.BACKBONES`.

    Attributes:
        network: The wrapped module. Its state dict keys are stored in checkpoints and exported weights.
        features: The length of a feature vector.
    """

    def __init__(self, network: nn.Module, features: int) -> None:
        super().__init__()
        self.network = network
        self.features = features

    def forward(self, images: Tensor) -> Tensor:
        """Computes feature vectors of shape (N, `features`).

        Args:
            images: Normalized images of shape (N, C, H, W).
        """
        return self.network(images)
