from . import datasets as datasets
from . import inspection as inspection
from . import metrics as metrics
from . import plot as plot
from . import serving as serving
from ._backoff import BackoffClassifier as BackoffClassifier
from ._cascade import CascadeClassifier as CascadeClassifier
from ._estimators.embedder import PoincareLabelEmbedder as PoincareLabelEmbedder
from ._estimators.grouped_bert import GroupedBertClassifier as GroupedBertClassifier
from ._estimators.grouper import LabelGrouper as LabelGrouper
from ._estimators.hypemo import HypEmoClassifier as HypEmoClassifier
from ._export.encoder import export_encoder as export_encoder
from ._export.onnx import export_onnx as export_onnx
from ._labels.hierarchy import LabelHierarchy as LabelHierarchy
from ._saving.files import load as load
from ._saving.files import save as save
from ._selective import SelectiveClassifier as SelectiveClassifier

__version__: str
