from ._confusion import HierarchicalConfusionDisplay as HierarchicalConfusionDisplay
from ._disk import PoincareDiskDisplay as PoincareDiskDisplay
from ._embedding import TextEmbeddingDisplay as TextEmbeddingDisplay
from ._groups import LabelGroupDisplay as LabelGroupDisplay
from ._levels import LevelReportDisplay as LevelReportDisplay
from ._risk_coverage import RiskCoverageDisplay as RiskCoverageDisplay
from ._scores import LabelScoreDisplay as LabelScoreDisplay
from ._training import TrainingCurveDisplay as TrainingCurveDisplay
