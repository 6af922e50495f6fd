"""Priors on structures of unbounded size, and their finite relatives."""

from latentia.priors.beta_process import BetaProcess
from latentia.priors.features import IBP, FiniteFeatures
from latentia.priors.histories import left_order
from latentia.priors.nested import NestedCRP
from latentia.priors.partitions import CRP, FiniteClasses

__all__ = [
    "BetaProcess",
    "CRP",
    "FiniteClasses",
    "FiniteFeatures",
    "IBP",
    "NestedCRP",
    "left_order",
]
