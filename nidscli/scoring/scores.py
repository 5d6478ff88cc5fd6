"""What a network says about each flow."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

OUTPUTS = ("score", "attack_logit", "class_probability", "attention", "embedding")  # of the ONNX file


@dataclass(frozen=True, kw_only=True)
class Scores:
    score: np.ndarray  # float32, 0 to 1: that the flow is an attack
    attack_class: np.ndarray  # int8: the likeliest attack class, if it is one
    class_probability: np.ndarray  # float16 [flows, attack classes], if it is one
    attention: np.ndarray  # float32; 1 is an even share among the flow's neighbours
    is_read: np.ndarray  # bool: the model saw what the flow carried

    @classmethod
    def empty(cls, flows: int, classes: int) -> "Scores":
        return cls(
            score=np.zeros(flows, np.float32),
            attack_class=np.zeros(flows, np.int8),
            class_probability=np.zeros((flows, classes), np.float16),
            attention=np.zeros(flows, np.float32),
            is_read=np.zeros(flows, bool),
        )

    def __len__(self) -> int:
        return len(self.score)

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        names = [field.name for field in fields(cls)]
        return (
            parts[0]
            if len(parts) == 1
            else cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})
        )

    def take(self, rows: np.ndarray | slice) -> "Scores":
        return Scores(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def put(self, rows: np.ndarray | slice, outputs: dict[str, np.ndarray]) -> None:
        self.score[rows], self.attention[rows] = outputs["score"], outputs["attention"]
        self.class_probability[rows] = _half_precision(outputs["class_probability"])
        self.attack_class[rows] = outputs["class_probability"].argmax(1)

    def labels(self, thresholds: np.ndarray) -> np.ndarray:
        """0 for benign; i + 1 where the score reaches the threshold of the likeliest attack class, i."""
        return np.where(self.score >= thresholds[self.attack_class], self.attack_class.astype(np.int64) + 1, 0)


def _half_precision(probabilities: np.ndarray) -> np.ndarray:
    """As `astype`, which is many times slower on the subnormal numbers that most probabilities become."""
    least = np.finfo(np.float16).smallest_normal.astype(np.float32)
    normal = np.maximum(probabilities, least).astype(np.float16).view(np.uint16)
    subnormal = np.rint(np.minimum(probabilities, least) * np.float32(1 << 24)).astype(np.uint16)
    return np.where(probabilities < least, subnormal, normal).view(np.float16)
