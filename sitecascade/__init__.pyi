from .core.dataset import Dataset as Dataset
from .core.dataset import Frame as Frame
from .core.dataset import Sample as Sample
from .core.detections import Detections as Detections
from .core.errors import InputError as InputError

__version__: str
