"""`nids train` from end to end: plan, train each network of the plan, measure, save."""

from nidscli.errors import NidsError
from nidscli.flows.accounting import InputAccount
from nidscli.progress import Progress, no_progress
from nidscli.scoring.model import SavedModel
from nidscli.training.checkpoints import Checkpoint
from nidscli.training.corpus.plan import CrossValidationPlan
from nidscli.training.devices import cpu_threads
from nidscli.training.experiment import train_network
from nidscli.training.holdout import HoldoutPlan
from nidscli.training.plan import Plan, Trained
from nidscli.training.request import Request, check_destination, checkpoint_path, stopped_runs
from nidscli.training.saving import save_model
from nidscli.training.settings import merge_settings
from nidscli.training.site.plan import SitePlan


def train_model(request: Request, progress: Progress = no_progress) -> tuple[SavedModel, list[InputAccount]]:
    """The model that was saved in `request.out`, and the account of every file that was read."""
    check_destination(request)
    plan = _plan(request, progress)
    check_destination(request, [account.path for account in plan.accounts])  # a manifest names further inputs

    trained = {}
    for name, run in plan.runs():
        checkpoint = Checkpoint(checkpoint_path(request.out, name), request.resume)
        trained[name] = Trained(run, *train_network(run, _titled(progress, name), checkpoint, request.device))
    with cpu_threads(run.recipe.loop.threads):
        results = plan.conclude(trained)

    progress("Exporting to ONNX", 0, None)
    models = []
    for result in results:
        run, network, history = result.trained
        card = result.card.model_copy(update={"history": history, "trained_on": request.device.type})
        models.append(save_model(result.folder, network, run, result.decision, card, result.typical_benign))
    # Checkpoints of another command go only with --force.
    for path in stopped_runs(request.out) if request.force else [checkpoint_path(request.out, run) for run in trained]:
        path.unlink(missing_ok=True)
    return models[0], plan.accounts


def _plan(request: Request, progress: Progress) -> Plan:
    if request.benign and not request.parent:
        raise NidsError("--benign adapts a model to ordinary traffic, so it needs one: add --from default")
    if request.parent and not request.cross_validate:
        return SitePlan(request, request.parent, progress)
    merge_settings(request.settings)  # settings that do not fit each other should not cost the wait for the data
    return CrossValidationPlan(request, progress) if request.cross_validate else HoldoutPlan(request, progress)


def _titled(progress: Progress, name: str) -> Progress:
    return (lambda step, done, total: progress(f"{name}: {step}", done, total)) if name else progress
