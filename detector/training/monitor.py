"""A run's output: messages, a progress bar, curves and its first batch."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import numpy as np
from PIL import Image
from rich.progress import MofNCompleteColumn, Progress, TextColumn
from torch.utils.tensorboard import SummaryWriter

from detector.data.batch import POSITIVE, Batch
from detector.settings.training import TrainSettings
from detector.training.distributed import DistributedContext
from detector.training.run import RunLength
from labelengine.core.terminal import create_console
from labelengine.imaging import drawing
from labelengine.storage import replace_atomically

FIRST_BATCH_FILE, CURVES_FILE = "first-batch.jpg", "curves.png"
_CURVE_POINTS = 100
_MAX_PREVIEW_IMAGES = 16
_MAX_LISTED_THRESHOLDS = 30
_LOG_INTERVAL = 60  # seconds


class Monitor:
    """Silent except in rank 0."""

    def __init__(self, directory: Path, *, active: bool) -> None:
        self._directory, self._active = directory, active
        self._console = create_console(stderr=True, quiet=not active)
        self._bar = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[losses]}"),
            console=self._console,
            disable=not (active and self._console.is_terminal),
        )
        self._writer: SummaryWriter | None = None
        self.losses: dict[str, list[float]] = {}  # by step, ending at the last completed one
        self._last_log_time = -float("inf")

    def log(self, message: str) -> None:
        self._console.print(message)

    def describe_run(
        self, settings: TrainSettings, length: RunLength, start: int, context: DistributedContext
    ) -> None:
        backbone = f" ({settings.backbone})" if settings.backbone else ""
        window = f", in windows of {settings.augment.window} px" if settings.augment.window else ""
        lr = f", learning rate {settings.optimiser.lr:g}" if settings.optimiser.lr else ""
        self.log(
            f"Training {settings.model}{backbone} on {context.world_size} x {context.device.type}: "
            f"{length.steps:,} steps of {settings.batch_size} images at {settings.image_size} px"
            f"{window}{lr}."
        )
        if length.seconds:
            self.log(
                f"Estimated time: {_format_duration(length.seconds * (1 - start / length.steps))}, "
                f"within max_minutes={settings.max_minutes:g}. Change it with --set max_minutes=N."
            )

    def describe_best(self, step: int, thresholds: Mapping[str, float]) -> None:
        self.log(f"Kept the weights of step {step:,}, the best on the validation rows.")
        if 0 < len(thresholds) <= _MAX_LISTED_THRESHOLDS:
            self.log("Thresholds: " + ", ".join(f"{k} {v:.2f}" for k, v in thresholds.items()))

    @contextmanager
    def track_steps(self, steps: range) -> Iterator[None]:
        self._steps, self._started_at, self._step = steps, time.monotonic(), steps.start
        self._task = self._bar.add_task(
            "Training", completed=steps.start, total=steps.stop, losses=""
        )
        if not self._active:
            yield
            return
        # Purging hides the steps that a killed run logged after its last checkpoint.
        log_directory = str(self._directory / "tensorboard")
        self._writer = SummaryWriter(log_directory, purge_step=steps.start + 1)
        with self._writer, self._bar:
            yield

    def log_step(self, step: int, losses: Mapping[str, float], lr: float) -> None:
        self.log_scalars(
            step, {"lr": lr} | {f"loss/{name}": value for name, value in losses.items()}
        )
        self._step = step
        for name, value in losses.items():
            self.losses.setdefault(name, []).append(value)
        text = "  ".join(f"{name} {value:.3f}" for name, value in losses.items())
        self._bar.update(self._task, completed=step, losses=text)
        is_due = time.monotonic() - self._last_log_time > _LOG_INTERVAL or step == self._steps.stop
        if is_due and not self._console.is_terminal:
            step_seconds = (time.monotonic() - self._started_at) / (step - self._steps.start)
            remaining = _format_duration(step_seconds * (self._steps.stop - step))
            suffix = f", {remaining} left" * (self._steps.start + 1 < step < self._steps.stop)
            self.log(f"Step {step} of {self._steps.stop}: {text}{suffix}")
            self._last_log_time = time.monotonic()

    def log_validation(self, history: Sequence[tuple[int, float, float]], row_count: int) -> None:
        step, mean_ap, ap50 = history[-1]
        self.log_scalars(step, {"val/map": mean_ap, "val/ap50": ap50})
        self.log(f"Step {step}, {row_count:,} validation rows: mAP {mean_ap:.3f}, AP50 {ap50:.3f}")
        self.save_curves(history)

    def save_curves(self, history: Sequence[tuple[int, float, float]]) -> None:
        if not self._active:
            return
        from matplotlib.figure import Figure

        figure = Figure(figsize=(11, 4), layout="constrained")
        loss_axes, score_axes = figure.subplots(1, 2, sharex=True)
        for name, values in self.losses.items():
            steps = np.arange(self._step - len(values), self._step) + 1
            chunks = np.array_split(
                np.column_stack([steps, values]), min(len(values), _CURVE_POINTS)
            )
            loss_axes.plot(*np.array([chunk.mean(axis=0) for chunk in chunks]).T, label=name)
        loss_axes.set(title="Training loss", xlabel="Step")
        points = np.reshape(history, (-1, 3))
        for column, name in ((2, "AP50"), (1, "mAP")):
            score_axes.plot(points[:, 0], points[:, column], "o-", label=name)
        title = "Validation" if history else "No validation yet"
        score_axes.set(title=title, xlabel="Step", ylim=(0, None))
        for axes in (loss_axes, score_axes):
            axes.grid(alpha=0.3)
            if axes.lines:
                axes.legend()
        with replace_atomically(self._directory / CURVES_FILE) as temporary_path:
            figure.savefig(temporary_path, format="png")

    def log_scalars(self, step: int, values: Mapping[str, float]) -> None:
        if self._writer:
            for name, value in values.items():
                self._writer.add_scalar(name, value, step)

    def save_first_batch(self, batch: Batch, texts: Sequence[str]) -> None:
        """Each box with its prompts, and in grey the regions that some prompt ignores."""
        if not self._active:
            return
        previews = []
        for index, pixels in enumerate(batch.images[:_MAX_PREVIEW_IMAGES]):
            ignored = (batch.region_weights[index][:, batch.prompt_mask[index]] == 0).any(dim=1)
            regions = batch.regions[index][ignored].tolist()
            annotations = [(box, "", drawing.IGNORE_COLOR) for box in regions]
            for box, roles in zip(batch.boxes[index].tolist(), batch.roles[index], strict=True):
                if names := [texts[row] for row in batch.prompts[index][roles == POSITIVE]]:
                    annotations.append((box, " / ".join(names), drawing.get_label_color(names[0])))
            previews.append(drawing.draw_boxes(Image.fromarray(pixels.numpy()), annotations))
        sheet = drawing.make_contact_sheet(previews, min(640, previews[0].width), column_count=4)
        sheet.save(self._directory / FIRST_BATCH_FILE, quality=90)


def _format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
