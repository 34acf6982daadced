import numpy as np
import pytest
from astropy.io import fits


@pytest.fixture
def write_fits(tmp_path):
    def write(name, data, header=None, **cards):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        header = fits.Header(header or {})
        header.update(cards)
        fits.writeto(path, np.asarray(data), header)
        return path

    return write
