from tests.training.trained import model_copy, no_export, trained  # noqa: F401
