"""The maximum-utility SVM as a scikit-learn classifier, and utility as a scikit-learn score."""

try:
    from sklearn.utils import Tags  # noqa: F401 (scikit-learn has it from 1.6)
except ImportError as error:
    raise ImportError(
        'musvmstat.sklearn needs scikit-learn 1.6 or later, which comes with the extra "sklearn": '
        'pip install "musvmstat[sklearn]".'
    ) from error

from musvmstat.sklearn.classifier import MUSVMClassifier
from musvmstat.sklearn.scorer import utility_scorer

__all__ = ["MUSVMClassifier", "utility_scorer"]
