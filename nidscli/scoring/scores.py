"""What a network says about each flow."""

from dataclasses import dataclass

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

    def put(self, rows: np.ndarray | slice, outputs: dict[str, np.ndarray]) -> None:
        self.score[rows], self.attention[rows] = outputs["score"], outputs["attention"]
        self.class_probability[rows] = outputs["class_probability"]
        self.attack_class[rows] = outputs["class_probability"].argmax(1)

    def labels(self, thresholds: np.ndarray) -> np.ndarray:
        """0 for benign; i + 1 where the score reaches the threshold of the likeliest attack class, i."""
        return np.where(self.score >= thresholds[self.attack_class], self.attack_class.astype(np.int64) + 1, 0)
