"""A file that a command opens is never replaced by the command's output."""

from contextlib import suppress

import numpy as np
import pytest

from handspring.base.errors import InputError
from handspring.base.files import read_text
from handspring.base.inputs import guarding_inputs, will_replace
from handspring.base.npz import array_names
from handspring.base.user_code import load_by_path

READERS = {
    "a.txt": read_text,
    "a.npz": array_names,
    "a.py": lambda path: load_by_path(f"{path}:gain"),
}


@pytest.mark.parametrize("name", READERS)
def test_each_way_to_open_a_file_records_it(name, tmp_path):
    path = tmp_path / name
    np.savez(path, gain=2) if name == "a.npz" else path.write_text("gain = 2")
    with pytest.raises(InputError, match="is an input"), guarding_inputs():
        READERS[name](path)
        will_replace(path, "-o")
    with pytest.raises(InputError, match="is an input"), guarding_inputs():
        will_replace(path, "-o")
        with suppress(InputError):  # as a folder's loader does, to skip a damaged file
            READERS[name](path)
