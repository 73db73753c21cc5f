"""Estimates a kernel's time from its traces, without hardware. See docs/estimating.md."""

from neuron_kit.estimate.calibration import CALIBRATED, Calibration
from neuron_kit.estimate.result import LineCost, Schedule, schedule

__all__ = ["CALIBRATED", "Calibration", "LineCost", "Schedule", "schedule"]
