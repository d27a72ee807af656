"""Listening, seed and playlist checks that can be aimed at any implementation."""

from rehear.music.checks.suite import CHECKS, REFERENCE, CheckResult, run_checks

__all__ = ["CHECKS", "REFERENCE", "CheckResult", "run_checks"]
