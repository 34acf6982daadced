from .commands.calibrate import calibrate as calibrate
from .commands.h0 import h0 as h0
from .commands.infer import infer as infer
from .commands.init import init as init
from .commands.population import population as population
from .commands.simulate import simulate as simulate
from .commands.train import train as train
from .data.kinds import Kind as Kind
from .data.posteriors import Posteriors as Posteriors
from .embeddings.base import Embedding as Embedding
from .images.dataset import ImageData as ImageData
from .images.own_data import write_images as write_images
from .models.folder import load_model as load_model
from .models.folder import save_model as save_model
from .observations.options import ReadOptions as ReadOptions
from .sightlines.dataset import SightlineData as SightlineData
from .simulators.sightlines.photometry import Catalogs as Catalogs
from .studies.example import example as example
from .studies.run import run as run

__version__: str
