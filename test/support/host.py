"""This CPU, as a compile sees it."""

from torchlin.system.targets import find_target
from torchlin_schedule.machine import Machine

HOST = Machine.with_features(find_target("cpu").features)
