"""A network and its stored metadata."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from sitecascade.core.errors import InputError
from sitecascade.neural.architectures import NetworkSpec
from sitecascade.neural.network import Network
from sitecascade.slicing.scales import parse_object_size_range


@dataclass(frozen=True)
class Model:
    """A network with its training configuration and loss history.

    `pretrained` refers to the backbone. `object_size_range` is the (min, max) sqrt(area) of the training objects in
    network input pixels, or `None` if it is unknown.
    """

    spec: NetworkSpec
    network: Network
    training_config: dict[str, Any]
    pretrained: bool
    history: list[dict[str, Any]] = field(default_factory=list)
    min_confidence: float = 0.5
    object_size_range: tuple[float, float] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the model as tensors and plain data, under the keys of the model file."""
        return {
            "blueprint": asdict(self.spec),
            "weights": {name: tensor.cpu() for name, tensor in self.network.state_dict().items()},
            "recipe": self.training_config,
            "pretrained": self.pretrained,
            "history": self.history,
            "min_confidence": self.min_confidence,
            "object_size_range": self.object_size_range,
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        """Invert `to_dict`. Nothing is downloaded."""
        spec = NetworkSpec(**content["blueprint"])
        network = spec.build_network()
        network.load_state_dict(content["weights"])
        if not all(tensor.isfinite().all() for tensor in content["weights"].values()):
            raise InputError("some of its weights are not finite")
        return cls(
            spec=spec,
            network=network.eval(),
            training_config=dict(content["recipe"]),
            pretrained=bool(content["pretrained"]),
            history=[dict(entry) for entry in content["history"]],
            min_confidence=float(content["min_confidence"]),
            object_size_range=parse_object_size_range(content["object_size_range"]),
        )
