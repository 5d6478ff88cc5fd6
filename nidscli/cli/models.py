"""`nids models`"""

from typing import Annotated

from typer import Argument

from nidscli.cli import options
from nidscli.cli.evaluate import show


def models(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="A shipped model, or a saved model's folder.")] = None,
    output_format: options.Format = "table",
) -> None:
    """List the shipped models, or show one model's card.

    \b
    Examples:
      nids models
      nids models default
      nids models ./nids-model --format json
    """
    from nidscli.report.model_documents import CardDocument, ListedModel, ModelsDocument
    from nidscli.report.model_terminal import print_card, print_models
    from nidscli.scoring.model import load_model, shipped_names

    if name is None:
        listed = [ListedModel.of(shipped, load_model(shipped)) for shipped in shipped_names()]
        show(ModelsDocument(models=listed), output_format, print_models)
        return
    model = load_model(name)
    model.verify()
    show(CardDocument.of(model, "none"), output_format, print_card)
