"""Examines this machine's set-up, and names the cure for each problem. It changes nothing."""

from .findings import Finding, examine

__all__ = ["Finding", "examine"]
