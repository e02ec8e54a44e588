"""A small bundled data set for demos, and two public benchmarks."""

from hypclf.datasets._demo import load_demo_emotions
from hypclf.datasets._goemotions import fetch_goemotions
from hypclf.datasets._valueeval import fetch_valueeval

__all__ = ["fetch_goemotions", "fetch_valueeval", "load_demo_emotions"]
