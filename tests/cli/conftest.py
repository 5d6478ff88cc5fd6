from tests.training.trained import model_copy, trained  # noqa: F401
