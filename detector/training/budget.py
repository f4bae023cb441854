"""Fits the step count and the number of validations into `max_minutes`."""

import math

from detector.settings.training import TrainSettings
from detector.training.run import RunLength

_USABLE_FRACTION = 0.96  # the rest is for start-up, checkpoints and timing noise
_MAX_VALIDATION_FRACTION = 0.06


def get_default_length(settings: TrainSettings, row_count: int) -> RunLength:
    steps = settings.steps or math.ceil(settings.epochs * row_count / settings.batch_size)
    return RunLength(steps, _limit_validations(settings, row_count, steps))


def fit_length(
    settings: TrainSettings,
    row_count: int,
    elapsed_seconds: float,
    step_seconds: float,
    validation_seconds: float,
) -> RunLength:
    """Never longer than `steps` or `epochs`. The last validation runs whatever it costs."""
    assert settings.max_minutes
    default = get_default_length(settings, row_count)
    budget = 60 * settings.max_minutes
    training_seconds = min(budget, default.steps * step_seconds)
    affordable = _MAX_VALIDATION_FRACTION * training_seconds / max(validation_seconds, 1e-6)
    validations = min(default.validations, max(1, int(affordable)))
    available = _USABLE_FRACTION * budget - elapsed_seconds - validations * validation_seconds
    steps = max(1, min(default.steps, int(available / step_seconds)))
    validations = min(validations, _limit_validations(settings, row_count, steps))
    return RunLength(steps, validations, steps * step_seconds + validations * validation_seconds)


def _limit_validations(settings: TrainSettings, row_count: int, steps: int) -> int:
    epochs = math.ceil(steps * settings.batch_size / row_count)
    return min(settings.validation.times, epochs, steps)
