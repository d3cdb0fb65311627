"""Estimators for scikit-learn's pipelines, searches and cross-validation. Importing this imports scikit-learn."""

from wilks.learning.adapters import AdditiveRegressor, KernelDensity, LocalRegressor, Regressor

__all__ = ["AdditiveRegressor", "KernelDensity", "LocalRegressor", "Regressor"]
