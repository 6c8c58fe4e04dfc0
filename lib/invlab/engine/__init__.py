"""Trains many small models at once. It knows no method and no problem by name.

A batch holds S data sets and T trials on each: B = S·T models, data set by data set. Weights,
hyperparameters and statistics keep B as their last axis, so that code written for one model
broadcasts over all of them. Per-row tensors keep the rows last, where they are fastest.
"""

from invlab.engine.batch import Batch
from invlab.engine.data import Dataset
from invlab.engine.models import MLP, Glorot, Linear, Model
from invlab.engine.modules import Module
from invlab.engine.optimizers import Adam, GradientDescent
from invlab.engine.predictor import Predictor
from invlab.engine.row_statistics import RowStatistics
from invlab.engine.rows import Rows
from invlab.engine.statistics import Statistics
from invlab.functional import Task

__all__ = [
    "MLP",
    "Adam",
    "Batch",
    "Dataset",
    "Glorot",
    "GradientDescent",
    "Linear",
    "Model",
    "Module",
    "Predictor",
    "RowStatistics",
    "Rows",
    "Statistics",
    "Task",
]
