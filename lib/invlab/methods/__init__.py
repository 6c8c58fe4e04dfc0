"""Ways to train, each written once over the engine's statistics."""

from invlab.methods.annealed import IRM
from invlab.methods.base import Method
from invlab.methods.collapse import CollapseWarning
from invlab.methods.eiil import EIIL, JointEIIL
from invlab.methods.erm import ERM, Oracle, PlainERM
from invlab.methods.hrm import HRM
from invlab.methods.hyper import Hyper, LogUniform, NearOne, Uniform, hyper
from invlab.methods.iga import IGA
from invlab.methods.irm import IBIRM, IRMv1
from invlab.methods.isr import ISRMean
from invlab.methods.masks import ANDMask, AubinANDMask, PerExampleANDMask, SANDMask
from invlab.methods.risks import GroupDRO, VREx
from invlab.methods.zin import ZIN
from invlab.methods.zin_gradient import GradientZIN

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        ERM,
        PlainERM,
        Oracle,
        IRMv1,
        IBIRM,
        IGA,
        VREx,
        GroupDRO,
        ANDMask,
        PerExampleANDMask,
        AubinANDMask,
        SANDMask,
        ISRMean,
        IRM,
        EIIL,
        JointEIIL,
        HRM,
        ZIN,
        GradientZIN,
    )
}
"""Every method by name, for sweeps, estimators and figures alike."""

__all__ = [
    "EIIL",
    "ERM",
    "HRM",
    "IBIRM",
    "IGA",
    "IRM",
    "METHODS",
    "ZIN",
    "ANDMask",
    "AubinANDMask",
    "CollapseWarning",
    "GradientZIN",
    "GroupDRO",
    "Hyper",
    "IRMv1",
    "ISRMean",
    "JointEIIL",
    "LogUniform",
    "Method",
    "NearOne",
    "Oracle",
    "PerExampleANDMask",
    "PlainERM",
    "SANDMask",
    "Uniform",
    "VREx",
    "hyper",
]
