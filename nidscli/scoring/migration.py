"""What release 0.1.0 saved, under today's names."""

import re
from typing import Any, TypeVar

Weight = TypeVar("Weight", bound=Any)

RENAMED_SETTINGS = {
    "average": "ema_decay",
    "blend": "mixup",
    "disguise": "feature_swapping",
    "flag_noise": "boolean_noise",
    "flag_scale": "boolean_scale",
    "rehearsed_scenes": "rehearsal_samples",
    "scenes": "augmented_samples",
    "signs": "indicators",
}
_GAT_WEIGHT = re.compile(r"(graph\.convs\.\d+)\.(linear|score)\.weight")


def current_settings(saved: dict[str, Any]) -> dict[str, Any]:
    return {RENAMED_SETTINGS.get(name, name): value for name, value in saved.items()}


def current_weights(saved: dict[str, Weight]) -> dict[str, Weight]:
    """The `gat` baseline had a layer of our own, where it now has PyTorch Geometric's."""
    weights = {}
    for name, weight in saved.items():
        if not (match := _GAT_WEIGHT.fullmatch(name)):
            weights[name] = weight
        elif match[2] == "linear":
            weights[f"{match[1]}.lin.weight"] = weight
        else:
            weights[f"{match[1]}.att_src"], weights[f"{match[1]}.att_dst"] = weight.reshape(2, 1, 1, -1)
    return weights
