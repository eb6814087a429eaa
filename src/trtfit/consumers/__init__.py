"""Adapts a detector to a program that people already run, so that they compile nothing."""

from ..core.errors import BadInput
from .consumer import Consumer
from .deepstream import DeepStream
from .frigate import Frigate
from .jetson_inference import JetsonInference
from .triton import Triton

CONSUMERS: tuple[Consumer, ...] = (JetsonInference(), DeepStream(), Triton(), Frigate())


def find(name: str) -> Consumer:
    for consumer in CONSUMERS:
        if consumer.name == name.strip().lower():
            return consumer
    names = ", ".join(consumer.name for consumer in CONSUMERS)
    raise BadInput(f"unknown consumer {name!r}. --for takes {names}; ROS goes through jetson-inference.")
