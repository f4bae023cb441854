"""The training loop."""

import math
import os
import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from msgspec.structs import replace
from torch import Tensor, nn

from detector.data.batch import Batch
from detector.data.samples import TrainingSet
from detector.models import build_network, precision
from detector.models.artifact import (
    WEIGHTS_FILE,
    InferenceDefaults,
    ModelArtifact,
    ModelCard,
    read_metadata,
)
from detector.settings.training import DEFAULT_MODEL, TrainSettings
from detector.text import embed
from detector.training import distributed
from detector.training.budget import fit_length, get_default_length
from detector.training.checkpoint import CHECKPOINT_FILE, load_checkpoint, save_checkpoint
from detector.training.data import TrainingData
from detector.training.distributed import INTERRUPTED_STATUS, DistributedContext
from detector.training.fitting import fit_tiling
from detector.training.loader import open_loader
from detector.training.monitor import Monitor
from detector.training.optimiser import ModelEma, Schedule
from detector.training.run import RunConfig, RunLength, read_run_config, save_run_config
from detector.training.step import TrainingStep
from detector.training.validation import Validation
from labelengine.errors import LabelEngineError
from labelengine.models.hub import locate_model
from labelengine.storage import PARTIAL_SUFFIX

# These keep a single class name from being its own mean, and so from being centred to zero.
_GENERIC_PROMPTS = ("", "object", "thing", "background")
_TIMED_FRACTION, _MAX_TIMED_STEPS = 0.01, 40  # of the time budget
_TIMED_IMAGES = 4


def train_from_config(directory: Path) -> None:
    with distributed.join_process_group() as context:
        Trainer(read_run_config(directory), directory, context).run()


class Trainer:
    def __init__(self, config: RunConfig, directory: Path, context: DistributedContext) -> None:
        self.config, self.directory, self.context = config, directory, context
        self.settings = TrainSettings.model_validate(config.settings)
        self.monitor = Monitor(directory, active=context.is_main)

    def run(self) -> None:
        weights = self.directory / WEIGHTS_FILE
        saved_card = read_metadata(weights)[0] if weights.exists() else None
        if saved_card and saved_card.step == saved_card.steps:
            ModelArtifact.load(weights)  # verifies the checksum
            self.monitor.log(
                f"{self.directory} is complete at step {saved_card.step:,}: nothing to do."
            )
            return
        self._prepare(saved_card)
        start = self._restore_checkpoint()
        self.monitor.describe_run(self.settings, self.length, start, self.context)
        stop = threading.Event()

        def request_stop() -> None:
            if self.context.is_main and not stop.is_set():  # `print` is not signal-safe
                os.write(2, b"Stopping: the run saves after this step.\n")
            stop.set()

        steps = range(start, self.length.steps)
        with (
            distributed.handle_termination(request_stop),
            open_loader(self.samples, steps, self.context) as batches,
            self.monitor.track_steps(steps),
        ):
            self._train(steps, batches, stop)
        if best := self.validation.best:
            self.monitor.describe_best(best.step, best.thresholds)
        self.monitor.log(f"Wrote {weights}")

    def _prepare(self, saved_card: ModelCard | None) -> None:
        started_at, settings = time.monotonic(), self.settings
        self.data = TrainingData(self.config.corpus, settings)
        for line in self.data.describe():
            self.monitor.log(line)
        self.samples = TrainingSet(self.data.dataset, self.data.sampler, settings)
        if settings.augment.window:
            self.samples.preload(int(settings.machine.cache_gib * 2**30))
        self.validation = Validation(self.data, self.context, settings.validation.keep_best)
        elapsed_seconds = time.monotonic() - started_at  # downloads are outside the budget

        precision.configure_backend(self.context.device)
        self.initial = ModelArtifact.load(self.config.init) if self.config.init else None
        self._create_card(saved_card)
        self.length = self.config.length or get_default_length(settings, len(self.data.rows))
        self._initialize_state()
        if settings.max_minutes and not self.config.length:
            self.length = self._fit_length(elapsed_seconds)
            if self.context.is_main:
                save_run_config(self.directory, replace(self.config, length=self.length))
            self._initialize_state()

    def _create_card(self, saved_card: ModelCard | None) -> None:
        """Also embeds the prompts, with the encoder that earlier steps or `--init` used."""
        settings, initial, labels = self.settings, self.initial, self.data.sampler.labels
        previous = saved_card or (initial and initial.card)
        encoder_name = settings.text_encoder
        if previous and previous.settings["text_encoder"] == encoder_name:
            previous.check_text_encoder()
            encoder_name = previous.text_encoder
        if self.context.is_main:  # the other ranks then read the cache
            embed(encoder_name, [*_GENERIC_PROMPTS, *self.data.sampler.texts])
        self.context.all_gather(None)
        self.texts = embed(encoder_name, self.data.sampler.texts)
        encoder, is_local = locate_model(encoder_name), Path(encoder_name).expanduser().exists()
        is_default_model = settings.model == DEFAULT_MODEL
        self.card = ModelCard(
            settings=settings.model_dump(mode="json"),
            text_encoder=str(encoder.path) if is_local else f"{encoder.id}@{encoder.revision}",
            text_encoder_hash=encoder.revision if is_local else None,
            text_width=self.texts.shape[1],
            sources=dict(self.data.row_counts),
            labels=labels,
            aliases=sorted({a for name in labels for a in self.data.vocabulary.get_aliases(name)}),
            step=0,
            steps=0,
            inference=fit_tiling(self.data.rows)
            if is_default_model
            else InferenceDefaults(multi_label=False),
        )
        self.images = self.data.images
        if initial:
            self.card = self.card.merge_history(initial.card)
            self.images = self.images.union(initial.training_images)

    def _initialize_state(self) -> None:
        """Creates the network and the optimiser as they are before the first step."""
        settings, context = self.settings, self.context
        torch.manual_seed(settings.seed)
        network = build_network(settings, self.card.text_width, pretrained=self.initial is None)
        if settings.model == DEFAULT_MODEL:
            names = [*_GENERIC_PROMPTS, *self.data.sampler.labels]
            network.centre_text(embed(self.card.text_encoder, names))  # type: ignore[operator]
            network.backbone.freeze(settings.optimiser.frozen_stride)  # type: ignore[operator]
        if self.initial:
            try:
                network.load_state_dict(self.initial.weights)
            except RuntimeError as error:
                raise LabelEngineError(
                    f"{self.config.init} does not match this model. Keep that run's text_encoder, "
                    "backbone and rt_ovad settings."
                ) from error
        if settings.model == "rt-ovad" and context.world_size > 1 and context.device.type == "cuda":
            nn.SyncBatchNorm.convert_sync_batchnorm(network)
        self.network = network.to(context.device).train()
        counts = self.length.steps, len(self.data.rows), len(self.data.sampler.labels)
        self.schedule = Schedule(self.network, settings, *counts)
        self.ema = ModelEma(self.network, settings.optimiser.ema)
        self.training_step = TrainingStep(self.network, self.texts, settings, context)
        self.samples.set_step_count(self.length.steps)

    def _fit_length(self, elapsed_seconds: float) -> RunLength:
        """Times real steps and validation images. The caller discards their effect."""
        assert self.settings.max_minutes
        times = [started_at := time.monotonic()]
        deadline = started_at + 60 * self.settings.max_minutes * _TIMED_FRACTION
        with open_loader(self.samples, range(_MAX_TIMED_STEPS), self.context) as batches:
            for step, micro_batches in enumerate(batches):
                is_last = self._run_step(step, micro_batches, step >= 3 and times[-1] > deadline)[1]
                times.append(time.monotonic())
                if is_last:
                    break
        # The first steps also allocate memory and select kernels.
        step_seconds = statistics.fmean(map(float.__sub__, times[3:], times[2:]))
        validation_seconds = 0.0
        if row_count := len(self.data.validation):
            rows = self.data.validation.sample(_TIMED_IMAGES * self.context.world_size)
            durations = []
            for subset in (rows[:1], rows[:1], rows):  # warm-up, fixed cost, and cost per image
                validation_started_at = time.monotonic()
                self.validation.predict(self._get_artifact(0), subset)
                durations.append(time.monotonic() - validation_started_at)
            image_seconds = max(0, durations[2] - durations[1]) / max(1, len(rows) - 1)
            validation_seconds = durations[1] + image_seconds * (row_count - 1)
        elapsed_seconds += time.monotonic() - started_at
        timings = self.context.all_gather((elapsed_seconds, step_seconds, validation_seconds))[0]
        return fit_length(self.settings, len(self.data.rows), *timings)

    def _train(self, steps: range, batches: Iterator[list[Batch]], stop: threading.Event) -> None:
        saved_at = time.monotonic()
        self._validate_if_due(steps.start)  # a stop skips its step's validation
        for step, micro_batches in zip(steps, batches, strict=True):
            if step == 0:
                self.monitor.save_first_batch(micro_batches[0], self.data.sampler.texts)
            losses, should_stop = self._run_step(step, micro_batches, stop.is_set())
            step_count, is_last = step + 1, step + 1 == steps.stop
            self.monitor.log_step(step_count, losses, self.schedule.lr)
            if is_last or not should_stop:
                self._validate_if_due(step_count)
            is_overdue = time.monotonic() - saved_at >= 60 * self.settings.machine.save_minutes
            if should_stop or is_overdue or is_last:
                self._save(step_count)
                saved_at = time.monotonic()
            if should_stop and not is_last:
                self.monitor.log(f"Saved at step {step_count}. Run the same command to resume.")
                raise SystemExit(INTERRUPTED_STATUS)

    def _run_step(
        self, step: int, micro_batches: list[Batch], stop: bool
    ) -> tuple[dict[str, float], bool]:
        """Returns the losses, and whether `stop` was set in any process."""
        self.schedule.prepare_step(step)
        torch.manual_seed(hash((self.settings.seed, step, self.context.rank)) % 2**63)
        losses: dict[str, Tensor] = self.training_step.backward(micro_batches)
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.optimiser.clip)
        metrics = torch.stack([*losses.values(), norm, norm.new_tensor(stop)])
        *values, total_norm, stop_count = self.context.all_reduce(metrics).tolist()
        if not math.isfinite(sum(values) + total_norm):
            ids = [name for batch in micro_batches for names in batch.image_ids for name in names]
            ids = [name for rank_ids in self.context.all_gather(ids) for name in rank_ids]
            raise LabelEngineError(
                f"The loss or its gradient is not finite at step {step + 1}. Inspect that batch's "
                f"images, or lower optimiser.lr. The batch: {', '.join(dict.fromkeys(ids))}"
            )
        self.schedule.optimiser.step()
        self.schedule.optimiser.zero_grad()
        self.ema.update(step + 1)
        return dict(zip(losses, values, strict=True)), stop_count > 0

    def _validate_if_due(self, step_count: int) -> None:
        count, total, history = self.length.validations, self.length.steps, self.validation.scores
        is_due = step_count and step_count * count // total > (step_count - 1) * count // total
        if (
            not is_due
            or not len(self.data.validation)
            or (history and history[-1][0] == step_count)
        ):
            return
        if self.validation.run(self._get_artifact(step_count)):
            self.monitor.log_validation(history, len(self.data.validation))

    def _get_artifact(self, step_count: int) -> ModelArtifact:
        card = replace(self.card, step=step_count, steps=self.length.steps)
        return ModelArtifact(card, self.ema.weights, self.images)

    def _save(self, step_count: int) -> None:
        if not self.context.is_main:
            return
        is_complete = step_count == self.length.steps
        if not is_complete:
            state = {
                "step": step_count,
                "network": self.network.state_dict(),
                "average": self.ema.weights,
                "optimiser": self.schedule.optimiser.state_dict(),
                "validation": self.validation.get_state(),
                "losses": self.monitor.losses,
            }
            save_checkpoint(self.directory, state)
        artifact = self._get_artifact(step_count)
        if best := self.validation.best:
            inference = replace(self.card.inference, thresholds=best.thresholds)
            card = replace(artifact.card, best_step=best.step, inference=inference)
            artifact = ModelArtifact(card, best.weights, self.images)
        self.monitor.save_curves(self.validation.scores)
        artifact.save(self.directory / WEIGHTS_FILE)
        if is_complete:
            (self.directory / CHECKPOINT_FILE).unlink(missing_ok=True)
        for partial_file in self.directory.glob(f".*{PARTIAL_SUFFIX}"):  # from a killed save
            partial_file.unlink()

    def _restore_checkpoint(self) -> int:
        """Returns the number of completed steps."""
        if (state := load_checkpoint(self.directory)) is None:
            return 0
        self.network.load_state_dict(state["network"])
        self.ema.restore(state["average"])
        self.schedule.optimiser.load_state_dict(state["optimiser"])
        if "validation" in state:  # the first release did not store these two
            self.validation.restore(state["validation"])
            self.monitor.losses = state["losses"]
        self.monitor.log(f"Resuming after step {state['step']}.")
        return state["step"]
